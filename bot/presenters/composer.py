"""Turns what is entered in Reply with preview or Add note into a draft, and reads who would run for it."""

from dataclasses import dataclass, replace

from bot.inbound import messages
from bot.slack import Identity, Json
from bot.views import composer
from core import issues
from core.domain import access
from core.domain.notices import bad_field
from core.domain.records import Discussion, Draft, Member
from core.domain.states import CommentKind
from core.inbound import drafts
from core.reports import trigger_rows
from core.store import Tx


@dataclass(frozen=True)
class Entered:
    member_id: str
    about: Json  # the message's place, and the rows that were unticked when the modal last showed them
    markup: str
    picked: list[int]
    rows: dict[str, bool]  # whether each row that the modal shows is ticked
    is_note: bool

    @property
    def unticked(self) -> list[str]:
        """Returns the unticked rows, with those that have left the modal as the text changed."""
        gone = dict.fromkeys(self.about.get("unticked", ()), False)
        return sorted(row for row, is_ticked in (gone | self.rows).items() if not is_ticked and composer.is_kept(row))


def reply(tx: Tx, me: Identity, entered: Entered) -> Json:
    author = tx.get(Member, entered.member_id)
    rule, triggers = drafts.foresee(tx, _draft(tx, me, entered))
    rows, about = trigger_rows.read(tx, author, triggers), entered.about | {"unticked": entered.unticked}
    return composer.reply(about, rule, rows, can_pick=bool(entered.picked or access.runnable_by(tx.roster, author)))


def finished(tx: Tx, me: Identity, entered: Entered) -> Draft:
    """Returns the draft to send, or refuses the field that is wrong."""
    if not entered.markup:
        raise bad_field("comment", "Write something first")
    if len(_handles(tx, entered)) < len(entered.picked):
        raise bad_field("mentions", "You may no longer run one of these. Remove it")
    return _draft(tx, me, entered)


def _handles(tx: Tx, entered: Entered) -> list[str]:
    member, picked = tx.get(Member, entered.member_id), map(tx.roster.get, entered.picked)
    return [f"@{each.handle}" for each in picked if each and access.may_run(tx.roster, member, each)]


def _draft(tx: Tx, me: Identity, entered: Entered) -> Draft:
    thread, text = tx.get(Discussion, entered.about["discussion"]), entered.markup
    draft = messages.draft(thread.issue_id, entered.member_id, text, me, is_note=entered.is_note)
    if draft.kind == CommentKind.PLAIN and (handles := " ".join(_handles(tx, entered))):
        gap = "\n" if text.startswith(("&gt;", "```", "•", "1. ")) else " "
        draft = messages.draft(thread.issue_id, entered.member_id, handles + gap + text, me)
    answered = issues.comment_at(tx, thread, entered.about["ts"])
    draft = replace(draft, discussion_id=thread.id, replied_to=answered.agent_id if answered else None)
    return _with_ticks(tx, draft, entered.rows | dict.fromkeys(entered.unticked, False))


def _with_ticks(tx: Tx, draft: Draft, rows: dict[str, bool]) -> Draft:
    """Returns the draft with the rows' ticks. An agent that the modal has not shown yet gets an ordinary preview."""
    ticks, wants_fallback = {}, True
    for trigger in drafts.foresee(tx, draft)[1]:
        row = composer.row_id(trigger)
        if row in rows and trigger.watches:
            wants_fallback = bool(rows[row] or trigger.cause)
        elif row in rows:
            ticks[trigger.agent_id] = rows[row]
        elif ticks.get(trigger.watches):  # an unseen fallback is previewed with the agent that it stands in for
            del ticks[trigger.watches]
    return replace(draft, ticks=ticks, wants_fallback=wants_fallback)
