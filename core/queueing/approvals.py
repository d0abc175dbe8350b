"""A coding agent's requests to use a tool, and who answers them."""

from core import outbox
from core.domain.notices import Notice, Refusal
from core.domain.records import Approval, Issue, Member, OutboxKind, Run
from core.domain.states import ApprovalState, Approvers, RunState
from core.runtimes.protocol import ToolRequest, Verdict
from core.store import Topic, Tx

ANSWER_WITHIN_SECONDS = 30 * 60
ALLOWING = (ApprovalState.ALLOWED, ApprovalState.ALLOWED_FOR_RUN)


def ask(tx: Tx, run: Run, request: ToolRequest) -> Verdict | None:
    """Asking again is harmless, and is how a worker learns the verdict."""
    if approval := tx.find(Approval, run_id=run.id, request_id=request.id):
        return None if approval.state == ApprovalState.OPEN else Verdict(run.id, request.id, approval.state in ALLOWING)
    if run.all_tools_allowed or _policy(tx, run) == Approvers.AUTO:
        return Verdict(run.id, request.id, allowed=True)
    approval = Approval(
        issue_id=run.issue_id,
        run_id=run.id,
        request_id=request.id,
        title=request.title,
        detail=request.detail,
        due_at=tx.now + ANSWER_WITHIN_SECONDS,
    )
    approval = tx.add(approval)
    _show(tx, run, approval)
    for member_id in approvers(tx, run) if tx.get(Issue, run.issue_id).is_private else ():
        if member_id not in run.requesters:  # they may not be able to see the thread
            outbox.show(tx, OutboxKind.APPROVAL, member_id, run.issue_id, None, about=approval.id)
    return None


def approvers(tx: Tx, run: Run) -> tuple[str, ...]:
    """Empty if neither the runtime nor the agent has an owner: then it falls to the workspace's admins."""
    if _policy(tx, run) == Approvers.REQUESTER:
        return run.requesters
    runtime = tx.roster.runtimes.get(run.runtime)
    owner = (runtime and runtime.owner) or tx.roster[run.agent_id].owner
    return (owner,) if owner else ()


def may_decide(tx: Tx, member: Member, run: Run) -> bool:
    allowed = approvers(tx, run)
    return member.id in allowed if allowed else member.is_admin


def decide(tx: Tx, member_id: str, approval_id: int, state: ApprovalState) -> None:
    approval = tx.locked(Approval, approval_id)
    run = tx.get(Run, approval.run_id)
    if not may_decide(tx, tx.get(Member, member_id), run):
        raise Refusal(Notice.MAY_NOT_APPROVE)
    if approval.state != ApprovalState.OPEN or run.state != RunState.RUNNING:
        return
    if state == ApprovalState.ALLOWED_FOR_RUN:
        close_all(tx, tx.change(run, all_tools_allowed=True), state, member_id)
    else:
        _close(tx, run, approval, state, member_id)


def time_out(tx: Tx, approval: Approval) -> None:
    _close(tx, tx.get(Run, approval.run_id), approval, ApprovalState.TIMED_OUT, None)


def close_all(tx: Tx, run: Run, state: ApprovalState, member_id: str | None = None) -> None:
    for approval in tx.all(Approval, run_id=run.id, state=ApprovalState.OPEN):
        _close(tx, run, approval, state, member_id)


def _policy(tx: Tx, run: Run) -> Approvers:
    runtime = tx.roster.runtimes.get(run.runtime)
    return runtime.approvals if runtime else Approvers.OWNER


def _close(tx: Tx, run: Run, approval: Approval, state: ApprovalState, member_id: str | None) -> None:
    _show(tx, run, tx.change(approval, state=state, decided_by=member_id, due_at=None))
    tx.topics.add(Topic.RUNS)


def _show(tx: Tx, run: Run, approval: Approval) -> None:
    outbox.post(tx, OutboxKind.APPROVAL, run.issue_id, run.discussions[-1], about=approval.id)
