"""These views are the comments that the app posts: agents' answers, and members' drafts."""

import re
from dataclasses import dataclass, field

import regex

from bot import markup
from bot.markup import escape
from bot.slack import Json
from bot.views.blocks import (
    SECTION_CHARS,
    View,
    actions,
    button,
    clip,
    context,
    handle,
    label,
    link,
    people,
    section,
    simple,
)
from core.domain import markdown
from core.domain.handles import BROADCASTS, CHARACTERS, fold
from core.domain.records import AgentOrTeam, Draft, Member
from core.domain.states import CommentKind

TEXT_CHARS = 3999  # Slack cuts a longer plain message into several
LEFT_OUT_CHARS = 900
DRAFT_SECTIONS = 4  # all blocks of a message hold about 13,200 characters
MOST_MENTIONS = 50
_UNSEEN = "\u2060"
_PING = re.compile(r"<(?=!(?:here|channel|everyone|subteam|group)|@(\w+)[>|])", re.IGNORECASE)
_NAME = regex.compile(rf"(?<![\w<@/])@(?:([{CHARACTERS}]++)[ .]?){{1,4}}")
_BARE = re.compile(rf"(?<![\w/])@(?=(?:{'|'.join(sorted(BROADCASTS - {'all'}))})\b)", re.IGNORECASE)


@dataclass(frozen=True)
class LongView(View):
    """This is a message whose text goes on in attachments, because its blocks are full."""

    attachments: list[Json] = field(default_factory=list)


def persona(agent: AgentOrTeam) -> Json:
    return {"username": agent.name, "icon_emoji" if agent.icon.startswith(":") else "icon_url": agent.icon}


def parts(text: str) -> tuple[str, ...]:
    return markdown.parts(text)


def left_out(skipped: tuple[str, ...]) -> list[str]:
    return [clip("Files left out: " + escape("; ".join(skipped)), LEFT_OUT_CHARS)] if skipped else []


def answer(part: str, present: list[Member], ping: tuple[str, ...] = (), skipped: tuple[str, ...] = ()) -> View:
    """Shows one part of an answer. Of all that the agent wrote, only the names of those `present` notify anyone."""
    safe, named = _without_pings(part, present)
    notes = _notes(named, ping, skipped)
    blocks = [{"type": "markdown", "text": safe}, *([context(*notes)] if notes else [])]
    return View(clip("\n".join([escape(part), *notes]), TEXT_CHARS), blocks)


def plain_pieces(part: str) -> list[str]:
    """Returns the messages in which a part is posted if Slack refuses it as Markdown."""
    return markup.split(escape(part), SECTION_CHARS)


def plain_answer(piece: str, present: list[Member], ping: tuple[str, ...], skipped: tuple[str, ...]) -> View:
    _, named = _without_pings(markup.unescape(piece), present)
    return View(clip("\n".join([piece, *_notes(named, ping, skipped)]), TEXT_CHARS))


def answered_elsewhere(agent: AgentOrTeam, url: str) -> View:
    return simple(f"{handle(agent)} took this together with other comments, and {link(url, 'answered here')}.")


def draft(draft: Draft, author: Member, assignee: AgentOrTeam | None) -> View:
    name = f"*{escape(author.name)}*"
    if draft.repeats:  # Run again made it, so its author wrote nothing
        return simple(f"{name} {draft.markup}")
    if assignee:
        heading = f"{name} assigned this issue to {handle(assignee)}."
        top = section(heading)
    else:
        heading = f":memo: {name} {markup.NOTE_ADDED}" if draft.kind == CommentKind.NOTE else f"{name} wrote:"
        top = context(heading)
    pieces = markup.split(draft.markup, SECTION_CHARS)
    delete = [] if assignee and not pieces else [actions(_delete_button(draft))]
    text = clip(f"{heading} {draft.markup}", 40_000).strip()
    blocks = [top, *map(section, pieces[:DRAFT_SECTIONS]), *delete]
    rest = [{"text": piece, "mrkdwn_in": ["text"]} for piece in pieces[DRAFT_SECTIONS:]]
    return LongView(text, blocks, rest) if rest else View(text, blocks)


def _delete_button(draft: Draft) -> Json:
    what = "note" if draft.kind == CommentKind.NOTE else "comment"
    question = {
        "title": label(f"Delete this {what}?"),
        "text": label("It is deleted for everyone, and cannot be brought back."),
        "confirm": label("Delete"),
        "deny": label("Keep it"),
        "style": "danger",
    }
    return button("Delete", "comment_delete", draft.id) | {"confirm": question}


def _notes(named: tuple[str, ...], ping: tuple[str, ...], skipped: tuple[str, ...]) -> list[str]:
    """Reports differ on whether a mention in a Markdown block notifies anyone, so each is repeated outside it."""
    others = tuple(id for id in named if id not in ping)
    ready = [f"{people(ping[:MOST_MENTIONS])} your answer is ready."] if ping else []
    return [*([f"cc {people(others)}"] if others else []), *ready, *left_out(skipped)]


def _without_pings(part: str, present: list[Member]) -> tuple[str, tuple[str, ...]]:
    """Returns the part with its names turned into mentions and all other pings defused, and whom it mentions.

    Code stays as it was written, since it notifies nobody. A mention is longer than a name, so their number is limited.
    """
    ids, by_name = {member.id for member in present}, _by_name(present)
    named: list[str] = []

    def mention(id: str) -> bool:
        is_allowed = id in ids and len(named) < MOST_MENTIONS
        named.extend([id] if is_allowed else [])
        return is_allowed

    def by_id(found: re.Match[str]) -> str:
        return "<" if mention(found[1]) else f"<{_UNSEEN}"

    def by_full_or_first_name(found: regex.Match[str]) -> str:
        for end in reversed(found.ends(1)):
            matching = by_name.get(fold(found.string[found.start() + 1 : end]), set())
            if len(matching) == 1 and mention(min(matching)):
                return f"<@{min(matching)}>{found.string[end : found.end()]}"
        return found[0]

    def rewrite(prose: str) -> str:
        return _BARE.sub(f"@{_UNSEEN}", _NAME.sub(by_full_or_first_name, _PING.sub(by_id, prose)))

    safe = markdown.outside_code(part, rewrite) if "@" in part or "<!" in part else part
    return safe, tuple(dict.fromkeys(named))


def _by_name(present: list[Member]) -> dict[str, set[str]]:
    by_name: dict[str, set[str]] = {}
    for member in present:
        for name in {fold(member.name), *fold(member.name).split()[:1]}:
            by_name.setdefault(name, set()).add(member.id)
    return by_name
