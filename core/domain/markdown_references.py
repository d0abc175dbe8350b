"""Rewrites Markdown so that it renders the same, and no line depends on a distant one."""

import re
from collections.abc import Iterator
from itertools import chain

from core.domain.markdown_tree import DEEPEST, MARKER, Lines, Node, walk

_LABEL = re.compile(r"\[(?:\\.|[^\[\]\\])*+\]$", re.DOTALL)


def self_contained(text: str) -> str:
    """Writes each link's address where the link is, and each list item's number as it is shown."""
    lines = Lines(text)
    edits: list[tuple[int, int, str]] = []
    numbers: list[int | None] = []
    depth = done = 0
    for node in chain(walk(text), [Node("leaf", "", None, len(text), len(text))]):
        if not depth and node.step != "end":
            gap = text[done : lines.start(node.start) if node.kind else node.start]
            edits += [(done, done + len(gap), "\n\n")] if gap.strip() else []  # only definitions make no node
            done = node.end
        depth += {"start": 1, "end": -1, "leaf": 0}[node.step]
        match node:
            case Node("start", "Link" | "Image", {"link_type": "Reference" | "Collapsed" | "Shortcut"}):
                edits.append(_inline_address(text, node))
            case Node("start", "List", first):
                numbers.append(first)
            case Node("end", "List"):
                numbers.pop()
            case Node("start", "Item") if (number := numbers[-1]) is not None and len(numbers) < DEEPEST:
                edits += _renumbered(text, lines, node, number)
                numbers[-1] = number + 1
    pieces, done = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[done:start], replacement]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _inline_address(text: str, link: Node) -> tuple[int, int, str]:
    def escaped(value: str) -> str:
        return re.sub(r'[\\<>()"|]|&(?=#?\w+;)', r"\\\g<0>", " ".join(value.splitlines()))

    address, title = escaped(link.detail["dest_url"]), escaped(link.detail["title"])
    target = (f"<{address}>" if " " in address or not address else address) + (f' "{title}"' if title else "")
    label = _LABEL.search(text, link.start, link.end) if link.detail["link_type"] == "Reference" else None
    return label.start() if label else link.end, link.end + 2 * text.startswith("[]", link.end), f"({target})"


def _renumbered(text: str, lines: Lines, item: Node, number: int) -> Iterator[tuple[int, int, str]]:
    """A longer number moves the item's content to the right, so its other lines must move too."""
    found = MARKER.search(text, item.start)
    if not found or not found["number"] or int(found["number"]) == number:
        return
    yield *found.span("number"), str(number).zfill(len(found["number"]))
    quotes = text.count(">", lines.start(found.start()), found.start())
    for line in lines.starts(found.start(), item.end)[1:] if len(str(number)) > len(found["number"]) else ():
        if margin := re.compile(rf"(?:[ \t]*>){{{quotes}}}[ \t]+").match(text, line):
            yield margin.end(), margin.end(), " " * (len(str(number)) - len(found["number"]))
