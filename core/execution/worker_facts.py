"""The bot keeps what each runtime's workers say about themselves: their version, and which tools do not start."""

from core.domain.records import Run, WorkerLease
from core.execution import old_workers
from core.runtimes.protocol import FIRST_WIRE_VERSION, CheckIn
from core.store import Tx


def note(tx: Tx, report: CheckIn) -> None:
    """A runtime has the version of its oldest worker. Call this after the worker's lease was renewed."""
    runtime, worker = tx.roster.runtimes[report.runtime], tx.get(WorkerLease, report.worker)
    if worker.wire_version != report.wire_version:
        tx.change(worker, wire_version=report.wire_version)
    oldest = report.wire_version
    if oldest != runtime.wire_version:
        oldest = min(each.wire_version for each in tx.all(WorkerLease, runtime=runtime.id))
    problems = {each.tool: each.problem for each in report.tool_problems}
    if (oldest, problems) != (runtime.wire_version, runtime.tool_problems):
        tx.change(runtime, wire_version=oldest, tool_problems=problems)
        tx.roster_changed()
        if oldest == FIRST_WIRE_VERSION and runtime.kind == "remote":
            old_workers.warn_owner(tx, runtime)


def is_too_old(tx: Tx, worker_id: str, run: Run) -> bool:
    """Whether this worker would ignore the tools of the run's agent."""
    return bool(tx.roster[run.agent_id].tools) and tx.get(WorkerLease, worker_id).wire_version == FIRST_WIRE_VERSION
