"""Comments that the app posts: agents' answers, and members' drafts."""

import re
from functools import lru_cache

import regex

from bot.markup import escape
from bot.slack import Json
from bot.views.blocks import SECTION_CHARS, View, actions, button, clip, context, handle, link, people, section, simple
from core.domain import markdown
from core.domain.handles import BROADCASTS, CHARACTERS, fold
from core.domain.records import AgentOrTeam, Draft, Member
from core.domain.states import CommentKind

# Even if every character of a part needs escaping, it fits the 40,000 of a plain message.
PART_CHARS = 7800
_UNSEEN = "\u2060"
_PING = re.compile(r"<(?=!(?:here|channel|everyone|subteam|group)|@(\w+)[>|])", re.IGNORECASE)
_NAME = regex.compile(rf"(?<![\w<@/])@(?:([{CHARACTERS}]++)[ .]?){{1,4}}")
_BARE = re.compile(rf"(?<![\w/])@(?=(?:{'|'.join(sorted(BROADCASTS - {'all'}))})\b)", re.IGNORECASE)


def persona(agent: AgentOrTeam) -> Json:
    return {"username": agent.name, "icon_emoji" if agent.icon.startswith(":") else "icon_url": agent.icon}


@lru_cache(maxsize=8)  # asked once for each part
def parts(text: str) -> tuple[str, ...]:
    """Slack refuses a message that is only white space."""
    return tuple(part for part in markdown.split(text, PART_CHARS) if part.strip())


def left_out(skipped: tuple[str, ...]) -> list[str]:
    return [clip("Files left out: " + escape("; ".join(skipped)))] if skipped else []


def answer(part: str, present: list[Member], ping: tuple[str, ...] = (), skipped: tuple[str, ...] = ()) -> View:
    """Of all that the agent may have written, only the names of those `present` in the discussion notify anyone."""
    ids = {member.id for member in present}
    safe = _PING.sub(lambda found: "<" if found[1] in ids else f"<{_UNSEEN}", part)
    if "@" in safe:
        by_name = _by_name(present)
        safe = markdown.outside_code(safe, lambda prose: _BARE.sub(f"@{_UNSEEN}", _link_people(prose, by_name)))
    notes = [f"{people(ping)} your answer is ready."] if ping else []
    notes += left_out(skipped)
    blocks = [{"type": "markdown", "text": safe}, *([context(*notes)] if notes else [])]
    return View("\n".join([escape(part), *notes])[:40_000], blocks)


def answered_elsewhere(agent: AgentOrTeam, url: str) -> View:
    return simple(f"{handle(agent)} took this together with other comments, and {link(url, 'answered here')}.")


def draft(draft: Draft, author: Member, assignee: AgentOrTeam | None) -> View:
    name = f"*{escape(author.name)}*"
    if assignee:
        heading = f"{name} assigned this issue to {handle(assignee)}."
        top = section(heading)
    else:
        heading = (
            f":memo: {name} added a note. Agents do not read it."
            if draft.kind == CommentKind.NOTE
            else f"{name} wrote:"
        )
        top = context(heading)
    body = [section(part) for part in markdown.split(draft.markup, SECTION_CHARS) if part.strip()]
    delete = [] if assignee and not body else [actions(button("Delete", "comment_delete", draft.id))]
    return View(clip(f"{heading} {draft.markup}", 40_000).strip(), [top, *body, *delete])


def _by_name(present: list[Member]) -> dict[str, set[str]]:
    by_name: dict[str, set[str]] = {}
    for member in present:
        for name in {fold(member.name), *fold(member.name).split()[:1]}:
            by_name.setdefault(name, set()).add(member.id)
    return by_name


def _link_people(prose: str, by_name: dict[str, set[str]]) -> str:
    """@Ada Lovelace, or @Ada if only one Ada is here."""

    def linked(found: regex.Match[str]) -> str:
        for end in reversed(found.ends(1)):
            if len(ids := by_name.get(fold(prose[found.start() + 1 : end]), set())) == 1:
                return f"<@{min(ids)}>{prose[end : found.end()]}"
        return found[0]

    return _NAME.sub(linked, prose)
