"""Agents answer in Markdown. This finds its prose, and splits it."""

import re
from collections.abc import Callable, Iterator

from markdown_it import MarkdownIt

_FULL = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_BLOCKS = MarkdownIt("commonmark", {"html": False}).disable("inline")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_CODE_SPAN = re.compile(r"(`[^`\n]*`)")
_NOT_PROSE = {"blockquote_open", "blockquote_close", "link_open", "link_close"}
_LONGEST_FENCE_LINE = 100


def prose(markdown: str) -> list[str]:
    """The text outside code, quotes and links."""
    pieces, depth = [], 0
    for block in _FULL.parse(markdown) if "@" in markdown else ():
        for token in (block, *(block.children or ())):
            depth += token.nesting if token.type in _NOT_PROSE else 0
            if token.type == "text" and not depth:
                pieces.append(token.content)
    return pieces


def outside_code(markdown: str, rewrite: Callable[[str], str]) -> str:
    return "".join(
        piece if fence or piece.startswith("`") else rewrite(piece)
        for line, fence, _ in _lines(markdown)
        for piece in _CODE_SPAN.split(line)
    )


def split(markdown: str, limit: int) -> list[str]:
    """Parts of at most `limit` characters. A code fence that is cut is closed, and opened again in the next part."""
    if len(markdown) <= limit:
        return [markdown]
    room = limit - 3 * _LONGEST_FENCE_LINE
    parts, part, open_fence = [], "", ""
    for line, fence, is_last in _lines(markdown):
        for piece in _pieces(line, room):
            closes = is_last and len(piece) < _LONGEST_FENCE_LINE
            if len(part) + len(piece) > room and part != open_fence and not closes:
                parts.append(part + _closing(part, open_fence))
                part = open_fence
            part += piece
            open_fence = fence
        if is_last:
            open_fence = ""
    return [*parts, part]


def _lines(markdown: str) -> Iterator[tuple[str, str, bool]]:
    """Each line, with the opening line of the fence that it is in, and whether it is that fence's last."""
    lines = _LINE.findall(markdown)
    fences: dict[int, tuple[str, bool]] = {}
    for token in _BLOCKS.parse(markdown):
        if token.type == "fence" and token.map:
            opening = (token.markup + token.info)[: _LONGEST_FENCE_LINE - 2] + "\n"
            fences |= {number: (opening, number == token.map[1] - 1) for number in range(*token.map)}
    return ((line, *fences.get(number, ("", False))) for number, line in enumerate(lines))


def _pieces(line: str, room: int) -> Iterator[str]:
    start = 0
    while len(line) - start > room:
        end = line.rfind(" ", start + room // 2, start + room) + 1 or start + room
        yield line[start:end]
        start = end
    yield line[start:]


def _closing(part: str, opening: str) -> str:
    if not opening:
        return ""
    marks = opening[: len(opening) - len(opening.lstrip(opening[0]))]
    return marks if part.endswith("\n") else "\n" + marks
