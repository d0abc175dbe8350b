"""Agents answer in Markdown. This finds its prose, and splits it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

# The parser takes quadratic time over some quotes, so they are taken out before it sees them.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("blockquote")
_QUOTE = re.compile(
    r"^(?:[ \t]|[-+*][ \t]|\d{1,9}[.)][ \t])*+>.*"
    r"(?:(?<=[^>\s])\n(?![ \t]*+(?:$|[-+*#][ \t#]|\d{1,9}[.)][ \t]|```|~~~|\|)).+)*+",  # it runs on without its >
    re.MULTILINE,
)
_NOT_PROSE = {"link_open", "link_close"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_CODE_SPAN = re.compile(r"(`[^`\n]*`)")
_FENCE = re.compile(r"((?:[ \t>]|(?:[-+*]|\d{1,9}[.)])[ \t]){0,20}+)(`{3,40}(?!.*`)|~{3,40})(.*)")
_TABLE_RULE = re.compile(r"(?=.*\|)[ \t|:]*+-[-| \t:]*+[\r\n]*")
_LANGUAGE_CHARS = 30


@dataclass(frozen=True)
class _Frame:
    """What a code fence or a table needs on either side of a cut."""

    opening: str = ""
    closing: str = ""


def prose(markdown: str) -> list[str]:
    """The text outside code, quotes and links. It can take seconds, so it is not for use in a transaction."""
    pieces, depth = [], 0
    for block in _PARSER.parse(_QUOTE.sub("", re.sub(r"\r\n?", "\n", markdown))) if "@" in markdown else ():
        for token in (block, *(block.children or ())):
            depth += token.nesting if token.type in _NOT_PROSE else 0
            if token.type == "text" and not depth:
                pieces.append(token.content)
    return pieces


def outside_code(markdown: str, rewrite: Callable[[str], str]) -> str:
    return "".join(
        piece if frame.closing or piece.startswith("`") else rewrite(piece)
        for line, frame in _lines(markdown)
        for piece in _CODE_SPAN.split(line)
    )


def divide(markdown: str, divider: re.Pattern[str]) -> list[tuple[re.Match[str] | None, str]]:
    """The text before the first line that matches, then each such line with the text after it. Code has none."""
    sections: list[tuple[re.Match[str] | None, list[str]]] = [(None, [])]
    for line, frame in _lines(markdown):
        if not frame.closing and (found := divider.match(line)):
            sections.append((found, []))
        else:
            sections[-1][1].append(line)
    return [(found, "".join(lines)) for found, lines in sections]


def split(markdown: str, limit: int) -> list[str]:
    """Parts of at most `limit` characters. A cut fence is closed and opened again; a cut table repeats its head."""
    if len(markdown) <= limit:
        return [markdown]
    parts, part, before = [], "", _Frame()
    for line, after in _lines(markdown, longest_head=limit // 4):
        for piece in _pieces(line, limit // 2):
            if len(part) + len(piece) + len(after.closing) + 1 > limit:
                parts.append(part + ("\n" if before.closing and part[-1] not in "\r\n" else "") + before.closing)
                part = before.opening if before.closing or before == after else ""
            part += piece
            before = after
    return [*parts, part]


def _lines(markdown: str, longest_head: int = 0) -> Iterator[tuple[str, _Frame]]:
    """Each line, with the fence or table that is open after it. The parser is too slow for a transaction."""
    frame = outside = _Frame()
    previous = ""
    for line in _LINE.findall(markdown):
        fence = _FENCE.match(line)
        if frame.closing:
            frame = outside if fence and _closes(fence, frame) else frame
        elif fence:
            frame = _fence_frame(fence)
        elif not line.strip():
            frame = outside
        elif "|" in previous and len(previous + line) <= longest_head and _TABLE_RULE.fullmatch(line):
            frame = _Frame(previous + line)
        previous = line
        yield line, frame


def _fence_frame(fence: re.Match[str]) -> _Frame:
    margin = re.sub(r"[^>]", " ", fence[1].expandtabs(4))
    # Four spaces would make it indented code, so a fence that is deep in a list reopens in a list.
    reopened = re.sub(r"  (?=  )", "- ", margin)
    return _Frame(f"{reopened}{fence[2]}{fence[3].strip()[:_LANGUAGE_CHARS]}\n", margin + fence[2])


def _closes(fence: re.Match[str], frame: _Frame) -> bool:
    margin, marks = fence[1].expandtabs(4), frame.closing.lstrip(" >")
    is_level = margin.replace(" ", "") == ">" * frame.closing.count(">")
    is_near = len(margin) <= len(frame.closing) - len(marks) + 3
    return is_level and is_near and fence[2].startswith(marks) and not fence[3].strip()


def _pieces(line: str, room: int) -> Iterator[str]:
    start = 0
    while len(line) - start > room:
        end = line.rfind(" ", start + room // 2, start + room) + 1 or start + room
        yield line[start:end]
        start = end
    yield line[start:]
