"""Works out the next message of an agent's answer."""

from bot.presenters.changes import under_answer
from bot.slack import Json
from bot.views import answer_menu, comments
from bot.views.blocks import View
from core.domain.records import Comment, Member, OutboxEntry, Run
from core.execution import answers, changes, run_files
from core.queueing import thread_requests
from core.store import Tx, queries

_AS_TEXT = "as_text"  # in an entry's details: the numbers of the messages that Slack refused as Markdown


def next_post(tx: Tx, entry: OutboxEntry, answer: Comment) -> tuple[View, bool]:
    """Returns the first message that has not been sent yet, and whether it is the last."""
    run, posts = tx.get(Run, answer.run_id), _posts(entry, answer)
    text, is_plain = posts[min(entry.parts_sent, len(posts) - 1)]  # an older release may have split it otherwise
    is_last = entry.parts_sent >= len(posts) - 1
    took_long = tx.now - run.created_at > answers.PING_AFTER_SECONDS
    view = (comments.plain_answer if is_plain else comments.answer)(
        text,
        _may_be_notified(tx, run, answer) if "@" in text else [],
        thread_requests.requesters(tx, run, answer.discussion_id) if is_last and took_long else (),
        run_files.not_yet_said(tx, run, answer) if is_last else (),
    )
    if is_last and not is_plain:
        view.blocks.extend([*under_answer(tx, run), answer_menu.menu(answer)])
    return view, is_last


def under_file(tx: Tx, entry: OutboxEntry) -> Json:
    """Returns the menu as an upload's arguments, if the file is the last of an answer that has no words."""
    answer = tx.find(Comment, run_id=entry.run_id, discussion_id=entry.discussion_id) if entry.run_id else None
    if not answer or answer.text or not answer.is_readable:
        return {}
    is_last = tx.all(OutboxEntry, lane=entry.lane, kind=entry.kind, run_id=entry.run_id)[-1].id == entry.id
    return {"blocks": [answer_menu.menu(answer)]} if is_last else {}


def send_as_text(tx: Tx, entry: OutboxEntry) -> None:
    """Notes that Slack refused the blocks of the next message. That part is then posted as plain text."""
    current, answer = tx.find(OutboxEntry, id=entry.id), tx.find(Comment, id=entry.about)
    if not current or not answer:
        return
    refused = f"{current.details.get(_AS_TEXT, '')} {entry.parts_sent}"
    tx.change(current, details=current.details | {_AS_TEXT: refused}, sent_to=None)
    if entry.parts_sent >= len(_posts(current, answer)) - 1:  # a plain message has no room for its buttons
        changes.post_alone(tx, tx.get(Run, answer.run_id))


def _posts(entry: OutboxEntry, answer: Comment) -> list[tuple[str, bool]]:
    """Returns the text of each message, and whether it is plain."""
    refused = set(map(int, entry.details.get(_AS_TEXT, "").split()))
    posts: list[tuple[str, bool]] = []
    for part in comments.parts(answer.text):
        posts += [(piece, True) for piece in comments.plain_pieces(part)] if len(posts) in refused else [(part, False)]
    return posts


def _may_be_notified(tx: Tx, run: Run, answer: Comment) -> list[Member]:
    """Returns the people who have spoken in the discussion, and those in a team that the agent leads or is in."""
    teams = [
        team
        for team in tx.roster.colleagues
        if not team.archived and run.agent_id in (team.leader_id, *(each.agent_id for each in team.seats))
    ]
    in_teams = [each.member_id for team in teams for each in team.seats if each.member_id]
    return tx.members([*tx.column(queries.SPEAKERS, discussion_id=answer.discussion_id), *run.requesters, *in_teams])
