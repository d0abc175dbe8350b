"""Slack's text formats, read as plain text for agents and as prose for finding mentions."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from bot.slack import Json
from core.domain.mentions import Ref

_TOKEN = re.compile(r"<([^<>]*)>")
# Whichever starts first wins: code may hold a token, and a link's label may hold a backtick.
_NOT_PROSE = re.compile(
    rf"{_TOKEN.pattern}|```.*?```|`[^`\n]+`|^[ \t]*&gt;(?:&gt;&gt;.*|[^\n]*)", re.DOTALL | re.MULTILINE
)
_GAP = "\ufffc"  # stands for what is not prose, so that the words around it stay apart
BROADCASTS = ("!here", "!channel", "!everyone")
_ONE_LINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def plain(markup: str, app_id: str = "") -> str:
    """People and user groups stay as <@ID>, to be named when a prompt is written."""

    def spelled(token: re.Match[str]) -> str:
        target, _, label = token[1].partition("|")
        if target == f"@{app_id}":
            return "Beckon"
        if target.startswith(("@", "!subteam^")):
            return f"<@{target.removeprefix('@').removeprefix('!subteam^')}>"
        if target.startswith(("!", "#")):
            return f"#{label or target[1:]}" if target[0] == "#" else label or f"@{target[1:]}"
        return f"{label} ({target})" if label and not target.endswith(label) else label or target

    return unescape(_TOKEN.sub(spelled, markup))


def without_broadcasts(markup: str) -> str:
    """They become typed text. @here stays itself, because an @all would notify more people than it."""
    typed = dict.fromkeys(BROADCASTS, "@all") | {"!here": "@here"}
    return _TOKEN.sub(lambda token: typed.get(token[1].partition("|")[0], token[0]), markup)


def prose(message: Json, app_id: str) -> list[str | Ref]:
    """The message without its code, quotes and links."""
    blocks = [block for block in message.get("blocks") or () if block.get("type") == "rich_text"]
    pieces = _rich_prose(blocks) if blocks else _markup_prose(message.get("text") or "")
    merged: list[str | Ref] = []
    for is_text, group in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        run = [Ref("app") if piece == Ref("person", app_id) else piece for piece in group]
        merged += ["".join(map(str, run))] if is_text else run
    return merged


def shown(node: Any) -> Iterator[str]:
    """The lines that blocks or attachments show, as markup."""
    match node:
        case {"type": "plain_text" | "markdown" | "raw_text", "text": str(text)}:
            yield escape(text)
        case {"type": kind, "elements": list(elements)} if kind in _ONE_LINE:
            yield "".join(map(_inline, elements))
        case {"type": "actions" | "button"}:
            return
        case dict():
            for name in ("author_name", "pretext", "title", "text", "value", "fields", "elements", "rows", "blocks"):
                yield from shown(node.get(name))
        case list():
            for child in node:
                yield from shown(child)
        case str() if node:
            yield node


def rich_markup(block: Json) -> str:
    """What a rich text input holds, as the markup that Slack would give for it."""
    lines = []
    for part in block.get("elements", ()):
        text = "\n".join(shown(part))
        if part["type"] == "rich_text_preformatted":
            text = f"```{text}```"
        elif part["type"] != "rich_text_section":
            text = "\n".join(
                ("&gt; " if part["type"] == "rich_text_quote" else "• ") + line for line in text.split("\n")
            )
        lines.append(text.removesuffix("\n"))
    return "\n".join(lines)


def _inline(element: Json) -> str:
    match element:
        case {"type": "user", "user_id": id}:
            return f"<@{id}>"
        case {"type": "usergroup", "usergroup_id": id}:
            return f"<!subteam^{id}>"
        case {"type": "channel", "channel_id": id}:
            return f"<#{id}>"
        case {"type": "broadcast", "range": reach}:
            return f"<!{reach}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "link", "url": url}:
            return f"<{escape(url)}|{escape(element.get('text') or url)}>"
    text, style = escape(element.get("text", "")), element.get("style", {})
    marks = "".join(
        mark for name, mark in (("code", "`"), ("bold", "*"), ("italic", "_"), ("strike", "~")) if style.get(name)
    )
    words = text.strip()  # Slack ignores a mark that has a space on its inner side
    return text.replace(words, marks[::-1] + words + marks, 1) if words else text


def _markup_prose(markup: str) -> Iterator[str | Ref]:
    for number, piece in enumerate(_NOT_PROSE.split(markup)):
        target = (piece or "").partition("|")[0]
        if number % 2 == 0:
            yield unescape(piece)
        elif target.startswith("@"):
            yield Ref("person", target[1:])
        elif target.startswith("!subteam^"):
            yield Ref("group", target.removeprefix("!subteam^"))
        else:
            yield Ref("broadcast") if target in BROADCASTS else _GAP


def _rich_prose(elements: list[Json]) -> Iterator[str | Ref]:
    for element in elements:
        match element:
            case {"type": "rich_text_quote" | "rich_text_preformatted"} | {"style": {"code": True}}:
                yield _GAP
            case {"type": "rich_text_list", "border": 1}:  # a list inside a quote
                yield _GAP
            case {"type": "text", "text": text}:
                yield text
            case {"type": "user", "user_id": id}:
                yield Ref("person", id)
            case {"type": "usergroup", "usergroup_id": id}:
                yield Ref("group", id)
            case {"type": "broadcast"}:
                yield Ref("broadcast")
            case {"elements": list(children)}:
                yield from _rich_prose(children)
                yield "\n"
            case _:
                yield _GAP
