"""Carries out Run again. It posts a comment for the person, so the run starts by the same rules as any other."""

from core.domain.mentions import Mentions, Name
from core.domain.notices import Notice, Refusal
from core.domain.records import AgentOrTeam, Comment, Draft, OutboxEntry, OutboxKind, Run, Trigger
from core.domain.states import ACTIVE, TriggerState
from core.execution import prompt_time
from core.execution.prompt_history import originals
from core.inbound import drafts
from core.store import Tx


def ask(tx: Tx, member_id: str, answer_id: int) -> None:
    """Asks the answer's agent to do the same work again, in the answer's discussion, for this member."""
    answer = tx.locked(Comment, answer_id)
    served = tx.all(Trigger, run_id=answer.run_id, state=TriggerState.RELEASED) if answer.is_readable else []
    served = [each for each in served if each.discussion_id == answer.discussion_id and not each.is_edited_out]
    asked = tx.all(Comment, id=tuple(each.comment_id for each in served))
    requests = [each for each in originals(tx, asked) if each.is_readable]
    if not requests:
        raise Refusal(Notice.GONE)
    named = tx.roster[served[-1].team_id or served[-1].agent_id]
    draft = _draft(member_id, named, requests)
    _, foreseen = drafts.foresee(tx, draft)
    if not foreseen:
        raise Refusal(Notice.GONE)
    if cause := next((each.cause for each in foreseen if each.state == TriggerState.BLOCKED), None):
        raise Refusal(Notice.WILL_NOT_START, agent=named.handle, cause=cause)
    if _is_asked(tx, answer):
        raise Refusal(Notice.ALREADY_ASKED_AGAIN, agent=named.handle)
    drafts.send_at_once(tx, drafts.as_shown(tx, draft))


def _draft(member_id: str, named: AgentOrTeam, requests: list[Comment]) -> Draft:
    """The draft points to the requests by their time. A quotation would outlast their deletion."""
    first = min(requests, key=lambda each: each.position)
    which = "the request of" if len(requests) == 1 else f"the {len(requests)} requests starting at"
    text = f"@{named.handle} please answer {which} {prompt_time.moment(first.position / 10**6)} again, from the start."
    return Draft(
        issue_id=first.issue_id,
        discussion_id=first.discussion_id,
        member_id=member_id,
        markup=f"asked `@{named.handle}` to answer again.",
        text=text,
        mentions=Mentions(names=(Name("typed", named.folded),)),
        repeats=tuple(each.id for each in requests),
    )


def _is_asked(tx: Tx, answer: Comment) -> bool:
    """Whether the agent has an unanswered request in this discussion, or a comment with one is about to be posted."""
    runs = tx.all(Run, issue_id=answer.issue_id, agent_id=answer.agent_id, state=ACTIVE)
    unposted = tx.all(OutboxEntry, kind=OutboxKind.DRAFT, discussion_id=answer.discussion_id)
    waiting = tx.all(Draft, id=tuple(each.about for each in unposted))
    return any(answer.discussion_id in each.discussions for each in runs) or any(
        each.ticks.get(answer.agent_id or 0) for each in waiting
    )
