"""Tells an agent what became of earlier runs: the work that it delegated, and its own run that was interrupted."""

from collections.abc import Iterator, Sequence

from core.domain.jobs import Passage
from core.domain.records import Run, Trigger
from core.domain.states import Cause, RunState
from core.store import Tx

ENDINGS = {RunState.COMPLETE: "is done", RunState.FAILED: "failed", RunState.STOPPED: "was stopped"}
INTERRUPTED = (
    "Your work on the earlier requests was interrupted by the latest one. Where they disagree, the latest counts."
)


def of_delegated_work(tx: Tx, report: Trigger) -> str:
    run = tx.get(Run, report.reports_on)
    outcome = f"could not start ({report.dropped_for})" if report.dropped_for else ENDINGS[run.state]
    return f"the work that you delegated to {tx.roster[run.agent_id].handle} {outcome}"


def passages(tx: Tx, triggers: Sequence[Trigger]) -> Iterator[Passage]:
    """A failure may quote a comment, so each is a passage of its own, which is erased with its run's words."""
    for run_id in dict.fromkeys(each.reports_on for each in triggers if each.reports_on and not each.dropped_for):
        if (run := tx.get(Run, run_id)).state == RunState.FAILED:
            yield Passage(f"Why {tx.roster[run.agent_id].handle} failed: {run.failure or run.cause}", run_id=run.id)
    last_tries = (tx.find(Run, id=each.tried_in[-1]) for each in triggers if each.tried_in)
    if any(run and run.cause == Cause.INTERRUPTED for run in last_tries):
        yield Passage(INTERRUPTED)
