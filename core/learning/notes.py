"""With `remember`, an agent proposes a note. A card in the thread shows it, and it counts only once a person keeps it.

    proposed --Keep, by someone who asked--> kept: a standing instruction of the channel, in that person's name
    either   --by the agent's owner-------> kept everywhere: one of that agent, in every channel. The channel's stays
    proposed --Dismiss--------------------> dismissed

From then on `core.comments.channel_instructions` lists, edits and removes each like any other.
"""

import hashlib

from pydantic import Field

from core import outbox
from core.comments import channel_instructions, erasure
from core.domain import access, limits, quotes
from core.domain.notices import Notice, Refusal
from core.domain.records import ChannelInstruction, Issue, Member, OutboxKind, Run
from core.learning.records import Note, NoteState
from core.runs import queue
from core.store import Tx
from core.tools.built_in import Arguments, Use

NOTES_PER_RUN = 5
PROPOSED = (
    "The note is shown in the thread, and counts only once a person presses Keep. "
    "Say that you have proposed it, and do not say that you will remember it."
)


class Remember(Arguments):
    """Proposes a note for later conversations in this channel. Use it when a person corrects you or asks you to
    remember something: without it, you forget when this thread ends."""

    server = name = "remember"
    is_retold = False
    text: str = Field(
        min_length=1,
        max_length=limits.CHANNEL_INSTRUCTION_CHARS,
        description="One fact or rule, in words that make sense outside this thread.",
    )

    def use(self, tx: Tx, use: Use) -> str:
        run, earlier = use.run, tx.all(Note, run_id=use.run.id)
        if any(note.text == self.text for note in earlier):
            return PROPOSED
        standing = channel_instructions.for_agent(tx, run.issue_id, tx.roster[run.agent_id])
        if any(saved.text == self.text for saved in standing):
            return "That is already one of your standing instructions."
        if len(earlier) >= NOTES_PER_RUN:
            raise ValueError(f"One run may propose {NOTES_PER_RUN} notes.")
        if not (served := queue.triggers_of(tx, run)) or erasure.may_quote(run, self.text):
            raise ValueError("The note was not proposed, because a comment that you read has been deleted.")
        note = Note(
            issue_id=run.issue_id,
            discussion_id=served[-1].discussion_id,
            run_id=run.id,
            agent_id=run.agent_id,
            comment_id=served[-1].comment_id,
            text=self.text,
        )
        _draw(tx, tx.add(note))
        return PROPOSED


def keep(tx: Tx, member_id: str, note_id: int) -> Note:
    note, member = tx.locked(Note, note_id), tx.get(Member, member_id)
    if note.state != NoteState.PROPOSED:
        return _draw(tx, note)
    if not _has_asked(tx, member, note):
        raise Refusal(Notice.MAY_NOT_KEEP, agent=tx.roster[note.agent_id].handle)
    return _keep(tx, member, note, note.text, is_everywhere=False)


def keep_everywhere(tx: Tx, member_id: str, note_id: int, shown: int | None) -> Note:
    """The caller has made sure that the member is in the note's channel."""
    note, member = tx.locked(Note, note_id), tx.get(Member, member_id)
    agent = tx.roster[note.agent_id]
    if member.id != agent.owner or not member.is_active:
        raise Refusal(Notice.MAY_NOT_KEEP_EVERYWHERE, agent=agent.handle)
    if not can_go_everywhere(tx, note):
        return _draw(tx, note)
    text = note.text or instructions_of(tx, note)[0].text
    if version_of(text) != shown:
        raise Refusal(Notice.NOTE_CHANGED)
    return _keep(tx, member, note, text, is_everywhere=True)


def version_of(text: str) -> int:
    """Returns a number by which a click says which words its card showed."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def can_go_everywhere(tx: Tx, note: Note) -> bool:
    """Whether the agent's owner could see the card, and what it shows still stands."""
    owner = tx.roster[note.agent_id].owner
    if not owner or tx.get(Issue, note.issue_id).dm_with not in (None, owner):
        return False
    return note.state == NoteState.PROPOSED or [kept.agent_id for kept in instructions_of(tx, note)] == [None]


def instructions_of(tx: Tx, note: Note) -> list[ChannelInstruction]:
    """Returns what the note has become: the channel's instruction, the agent's, or both in that order."""
    return tx.all(ChannelInstruction, issue_id=(note.issue_id, 0), note_id=note.id)


def dismiss(tx: Tx, member_id: str, note_id: int) -> Note:
    note, member = tx.locked(Note, note_id), tx.get(Member, member_id)
    agent = tx.roster[note.agent_id]
    if note.state != NoteState.PROPOSED:
        return _draw(tx, note)
    if not (_has_asked(tx, member, note) or access.may_manage(member, agent)):
        raise Refusal(Notice.MAY_NOT_KEEP, agent=agent.handle)
    return _draw(tx, tx.change(note, state=NoteState.DISMISSED, decided_by=member.id, text=""))


def note_posted(tx: Tx, note_id: int, ts: str) -> None:
    if not (note := tx.get(Note, note_id)).ts:
        tx.change(note, ts=ts)


def redraw_card_of(tx: Tx, instruction: ChannelInstruction) -> None:
    """Brings the card up to date after its instruction was edited or removed."""
    if note := tx.find(Note, id=instruction.note_id):
        _draw(tx, note)


def erase_proposed(tx: Tx, run: Run) -> None:
    for note in tx.all(Note, run_id=run.id, state=NoteState.PROPOSED):
        if erasure.must_withdraw(tx, run, note.text):
            _draw(tx, tx.change(note, state=NoteState.WITHDRAWN, text=""))


def erase_kept(tx: Tx, run: Run, deleted: frozenset[int]) -> None:
    """Removes the run's kept notes that quote what was deleted."""
    for note in tx.all(Note, run_id=run.id, state=NoteState.KEPT):
        quoted = erasure.not_told_elsewhere(tx, run, deleted)
        kept = instructions_of(tx, note)
        quoting = [
            instruction for instruction in kept if quotes.blank_out(instruction.text, quoted) != instruction.text
        ]
        if kept and quoting == kept:
            tx.change(note, state=NoteState.WITHDRAWN)
        for instruction in quoting:
            channel_instructions.drop(tx, instruction, by=", because it quoted a deleted comment")


def _has_asked(tx: Tx, member: Member, note: Note) -> bool:
    is_requester = member.id in tx.get(Run, note.run_id).requesters
    return is_requester and access.may_run(tx.roster, member, tx.roster[note.agent_id])


def _keep(tx: Tx, member: Member, note: Note, text: str, *, is_everywhere: bool) -> Note:
    """The text moves into the instruction, so that an edit or a removal leaves no older copy."""
    instruction = ChannelInstruction(
        issue_id=0 if is_everywhere else note.issue_id,
        agent_id=note.agent_id if is_everywhere else None,
        note_id=note.id,
        comment_id=note.comment_id,
        ts=f"note {note.id}",
        member_id=member.id,
        text=text,
    )
    channel_instructions.add_note(tx, instruction, member)
    return _draw(tx, tx.change(note, state=NoteState.KEPT, decided_by=note.decided_by or member.id, text=""))


def _draw(tx: Tx, note: Note) -> Note:
    outbox.post(tx, OutboxKind.NOTE, note.issue_id, note.discussion_id, about=note.id)
    return note
