"""Markdown as a tree of tags and strings. The page builds elements from it, so no HTML is ever parsed."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from bot.fake_slack.records import Json

SLACK_TOKEN = re.compile(r"<([@#!][^<>\n]+|https?://[^<>\s|]+\|[^<>\n]+)>")
MAX_DEPTH = 40  # the parser does not limit how deep emphasis nests


def _slack_token(state: StateInline, silent: bool) -> bool:
    found = SLACK_TOKEN.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("slack_token", "", 0).content = found[1]
    state.pos = found.end()
    return True


PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
PARSER.inline.ruler.before("autolink", "slack_token", _slack_token)


@lru_cache(maxsize=4096)
def tree(source: str) -> list[Json | str]:
    top: list[Json | str] = []
    open_tags = [top]
    for block in PARSER.parse(source):
        for token in block.children or [block]:
            if token.nesting == 0:
                open_tags[-1].append(_leaf(token))
            elif token.nesting < 0:
                open_tags.pop()
            elif token.hidden or len(open_tags) > MAX_DEPTH:
                open_tags.append(open_tags[-1])
            else:
                node = _branch(token)
                open_tags[-1].append(node)
                open_tags.append(node["children"])
    return top


def _branch(token: Token) -> Json:
    node: Json = {"tag": token.tag, "children": []}
    node |= {name: token.attrs[name] for name in ("href", "start") if name in token.attrs}
    if style := token.attrs.get("style"):
        node["align"] = str(style).removeprefix("text-align:")
    return node


def _leaf(token: Token) -> Json | str:
    match token.type:
        case "slack_token":
            return {"tag": "token", "text": token.content}
        case "code_inline":
            return {"tag": "code", "text": token.content}
        case "fence" | "code_block":
            return {"tag": "pre", "text": token.content.removesuffix("\n")}
        case "image":
            return {"tag": "a", "href": token.attrs["src"], "children": [token.content or token.attrs["src"]]}
        case "hr":
            return {"tag": "hr", "children": []}
        case "softbreak" | "hardbreak":
            return "\n"
        case _:
            return token.content
