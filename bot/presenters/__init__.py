"""A presenter reads from the database what a view shows, for the outbox and for clicks alike."""

from bot.presenters.previews import draft, explanation, link, preview
from bot.views import approvals as approval_views
from bot.views.blocks import View
from core.domain.records import Approval, Member, Run
from core.queueing import approvals
from core.store import Tx

__all__ = ["approval", "draft", "explanation", "link", "preview"]


def approval(tx: Tx, approval: Approval) -> View:
    run = tx.get(Run, approval.run_id)
    decider = tx.get(Member, approval.decided_by).name if approval.decided_by else None
    approvers = approvals.approvers(tx, run, approval.server)
    return approval_views.approval(approval, tx.roster[run.agent_id], approvers, decider)
