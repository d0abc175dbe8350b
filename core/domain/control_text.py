"""Reads the parts of an answer that are meant for Beckon: reasoning, dividers and NO_REPLY. These functions are pure.

Models style such text as they please, so case, emphasis and punctuation do not matter. In code it means nothing.
"""

import re
from dataclasses import dataclass

from core.domain import markdown

NO_REPLY = "NO_REPLY"
DIVIDER = "=== discussion N ==="  # starts the answer to one of several discussions

_TAGS = r"(?:(?:seed:)?think(?:ing)?|thoughts?|reasoning|scratchpad)"
# Some models mark their reasoning in other ways. Case counts in these, because "[Think]" can be a heading or a link.
MARKERS = {
    "[THINK]": "[/THINK]",
    "[THINKING]": "[/THINKING]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_OPENING = rf"(?:<{_TAGS}(?:\s[^<>]{{0,200}})?>|(?-i:{'|'.join(map(re.escape, MARKERS))})(?!\(\w+:))"
_CLOSING = rf"(?:</{_TAGS}\s{{0,9}}>|(?-i:{'|'.join(map(re.escape, MARKERS.values()))}))"
_CODE_OR_REASONING = re.compile(
    rf"""
    (?P<code>
        ^[ \t>]*+(?:(?:[-+*]|\d{{1,9}}[.)])[ \t]++)?(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+)
        (?s:.*?)(?:^[ \t>]*+(?P=fence)[`~]*+[ \t\r]*+$|\Z)
      | (?P<ticks>`{{1,2}}+)[^`\n]++(?P=ticks)
    )
    | ^[ \t*_]*+{_OPENING}(?s:.*?)(?:{_CLOSING}[*_]*+[ \t]*+|\Z)  # at the start of a line, it need not be closed
    | {_OPENING}(?:[^<\[◁]++|(?!</?{_TAGS}\b|{_OPENING}|{_CLOSING}).)*+{_CLOSING}
    | (?P<unopened>^[ \t]*+{_CLOSING}|{_CLOSING}(?=[ \t\r]*+$))  # some models' opening tag is part of their prompt
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_WORD = r"no\\?_reply"
_STYLE = r"""[ \t*_`~"'“”‘’«»()\[\]<>.,;:!?…。—–-]*+"""
_ONLY_NO_REPLY = re.compile(rf"(?:\s*+```\w*+\r?\n)?[\W_]*+(?:{_WORD}|(?-i:NO[ -]REPLY))[\W_]*+", re.IGNORECASE)
_NO_REPLY_LINE = re.compile(rf"^(?![ \t]*+(?:[-*] |>))#*+{_STYLE}{_WORD}{_STYLE}[\r\n]*+$", re.IGNORECASE)
_DIVIDER = re.compile(
    r"""
    ^(?![ \t]*+[>|])(?P<has_signs>(?=[ \t#*_`]*+==))?[\W_]*+discussion[ \t#*_]*+(?P<number>\d{1,4}+)(?!\d)
    (?:
        [\W_]*+$
      | (?(has_signs)[^=\n]*+==++[*_`:]*+[ \t]*+(?P<rest>(?s:.*))|(?!))  # a title inside the signs, or text after them
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Part:
    number: int  # of the discussion that it is for, or 0
    text: str  # empty if the agent had nothing to add
    heading: str = ""  # its divider, if that could as well be a heading of an ordinary answer


def parts(answer: str) -> list[Part]:
    """Splits an answer at its dividers, and leaves out reasoning and NO_REPLY. An empty answer has no parts."""
    found = []
    for divider, text in markdown.divide(without_reasoning(answer), _DIVIDER):
        heading = divider[0].strip() if divider and "=" not in divider[0] else ""
        said = (divider["rest"] or "") + text if divider else text
        if said.strip() or heading:
            found.append(Part(int(divider["number"]) if divider else 0, _without_no_reply(said), heading))
    return found


def without_reasoning(answer: str) -> str:
    kept: list[str] = []
    end = 0
    for found in _CODE_OR_REASONING.finditer(answer):
        if found["unopened"]:
            kept.clear()
        else:
            kept += [answer[end : found.start()], found["code"] or ""]
        end = found.end()
    return "".join([*kept, answer[end:]])


def _without_no_reply(text: str) -> str:
    if _ONLY_NO_REPLY.fullmatch(text):
        return ""
    return "".join(piece for _, piece in markdown.divide(text, _NO_REPLY_LINE)).lstrip("\r\n").rstrip()
