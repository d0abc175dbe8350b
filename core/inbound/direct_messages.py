"""A person's direct messages with the app are a private issue, whose assignee they pick."""

from core.domain.notices import Notice, Refusal
from core.domain.records import AgentOrTeam, Comment, Issue
from core.domain.states import CommentKind, CommentState, Rule
from core.inbound import dispatch
from core.queueing import gate
from core.store import Tx


def pick(tx: Tx, member_id: str, comment_id: int, colleague_id: int) -> AgentOrTeam:
    """Assigns the conversation that holds this comment, and serves all that waited for an agent there."""
    issue, picked = tx.get(Issue, tx.locked(Comment, comment_id).issue_id), tx.get(AgentOrTeam, colleague_id)
    if issue.dm_with != member_id:
        raise Refusal(Notice.NOT_YOURS)
    if cause := gate.obstacle(tx, tx.members([member_id]), tx.roster.target(picked.id), issue.id):
        raise Refusal(Notice.WILL_NOT_START, agent=picked.handle, cause=cause)
    serve_waiting(tx, tx.change(issue, assignee_id=picked.id, assignee_member=None))
    return picked


def serve_waiting(tx: Tx, issue: Issue) -> None:
    """Gives the DM's assignee every comment that found no agent. Each is served once, however often one is picked."""
    waiting = tx.all(
        Comment, issue_id=issue.id, state=CommentState.ROUTED, kind=CommentKind.PLAIN, rule=Rule.NO_ASSIGNEE
    )
    for comment in waiting:
        dispatch.route_to_picked(tx, issue, comment)
