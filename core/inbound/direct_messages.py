"""A person's direct messages with the app: a private issue, whose assignee they pick."""

from core.domain import access
from core.domain.notices import Notice, Refusal
from core.domain.records import AgentOrTeam, Comment, Discussion, Issue, Member
from core.domain.states import CommentState, Rule
from core.inbound import dispatch
from core.store import Tx


def pick(tx: Tx, member_id: str, comment_id: int, colleague_id: int) -> AgentOrTeam:
    """Assigns the conversation, and routes the comment that found nobody again. Picking twice answers it once."""
    comment, colleague = tx.locked(Comment, comment_id), tx.get(AgentOrTeam, colleague_id)
    issue = tx.get(Issue, comment.issue_id)
    if issue.dm_with != member_id:
        raise Refusal(Notice.NOT_YOURS)
    if cause := access.obstacle(tx.roster, [tx.get(Member, member_id)], tx.roster.target(colleague.id)):
        raise Refusal(Notice.WILL_NOT_START, agent=colleague.handle, cause=cause)
    issue = tx.change(issue, assignee_id=colleague.id, assignee_member=None)
    if comment.state == CommentState.ROUTED and comment.rule == Rule.NO_ASSIGNEE:
        tx.change(comment, state=CommentState.PENDING)
        dispatch.route_pending(tx, issue, tx.get(Discussion, comment.discussion_id))
    return colleague
