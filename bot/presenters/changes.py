"""Reads what the views of a branch's change need."""

from bot.slack import Json
from bot.views import changes as views
from bot.views.blocks import View
from core.domain.records import Branch, CodeChange, OutboxEntry, Run
from core.execution import changes
from core.store import Tx


def under_answer(tx: Tx, run: Run) -> list[Json]:
    """Returns the blocks with which the run's answer ends, if it changed files."""
    change = changes.under_answer(tx, run)
    return views.line(change, tx.get(Branch, change.branch_id)) if change else []


def message(tx: Tx, entry: OutboxEntry) -> View:
    change = tx.get(CodeChange, entry.about)
    branch = tx.get(Branch, change.branch_id)
    if not entry.details:
        return views.alone(change, branch)
    return views.event(change, branch, tx.members([entry.details["by"]])[0].name, entry.details)


def diff(tx: Tx, member_id: str, change_id: int) -> Json:
    change = changes.open_for(tx, member_id, change_id)
    return views.diff(change, tx.get(Branch, change.branch_id))
