"""Hands waiting runs to the workers that check in, and takes them back from workers that are gone.

A check-in renews the worker's lease: the time for which it may keep its runs without checking in again. Leases go by
the real clock, as the workers' own timers do.

A check-in also says whether the runtime and its tools work. A worker of another wire version is refused before it gets
a lease, so its runtime stays offline and its runs wait.
"""

import math
import time
from dataclasses import replace

from core import outbox
from core.comments import erasure
from core.domain.notices import Notice
from core.domain.records import Run, RuntimeRecord, WorkerLease
from core.domain.states import RunState
from core.runs import answers, endings, prompts, queue, starting, thread_requests
from core.runtimes.protocol import WIRE_VERSION, CheckIn, JobSourceRefusal, Orders, Result, Resume, other_version
from core.store import Topic, Tx, queries

REMOTE_LEASES = 3  # a laptop's network gets more patience than a process beside the database
STARTS_PER_CHECK_IN = 10  # keeps the transaction short; the worker is called straight back for more


def check_in(tx: Tx, report: CheckIn) -> Orders:
    """Takes a worker's report, and returns its orders. One whose runtime has left the file may finish its runs."""
    runtime = tx.roster.runtimes.get(report.runtime)
    held = _held_by(tx, report)
    if not runtime and not held:
        raise JobSourceRefusal(f'The bot\'s beckon.toml has no runtime "{report.runtime}"')
    lease = _renew(tx, report, runtime)
    if runtime:
        _note_runtime(tx, report, runtime)
    if report.is_leaving:
        dismiss(tx, report.worker)
        return Orders(0)
    orders = erasure.add_orders(tx, report, Orders(lease))
    for capability in tx.capabilities:
        orders = capability.check_in(tx, report, orders)
    listed = {active.run_id for active in report.active}
    jobs = [prompts.load(tx, run_id) for run_id in held.keys() - listed]  # the reply that carried them was lost
    free = report.max_runs - len(jobs) - sum(not active.waits_for for active in report.active)
    resume = _waits_that_ended(report, held)
    room = min(free - len(resume), STARTS_PER_CHECK_IN) if runtime else 0
    startable = queue.startable(tx, report.runtime, room) if room > 0 else []
    started = [job for run_id in startable if (job := starting.start(tx, run_id, report.worker))]
    if len(startable) == STARTS_PER_CHECK_IN or len(started) < len(startable):
        tx.topics.add(Topic.RUNS)
    return replace(orders, start=(*jobs, *started), end=tuple(listed - held.keys()), resume=tuple(resume))


def note_refusal(tx: Tx, report: CheckIn) -> None:
    """Records that a worker has another wire version. Tells the runtime's owner, or else its agents' owners, once."""
    if tx.find(WorkerLease, id=report.worker, runtime=report.runtime):  # it served the bot before an upgrade
        dismiss(tx, report.worker)
    if not (runtime := tx.roster.runtimes.get(report.runtime)):
        return
    of_agents = {agent.owner for agent in tx.roster.agents_and_teams if agent.runtime == runtime.id and agent.owner}
    advice = other_version(report.wire_version, WIRE_VERSION)
    for owner in [runtime.owner] if runtime.owner else sorted(of_agents) or outbox.admins(tx):
        if outbox.passes_throttle(tx, math.inf, f"refused:{runtime.id}:{WIRE_VERSION}:{owner}"):
            outbox.to_dm(tx, Notice.WORKER_REFUSED, owner, runtime=runtime.id, advice=advice)
    if runtime.refusal != advice:
        tx.roster_changed()
        tx.change(runtime, refusal=advice)


def finish(tx: Tx, worker: str, runtime: str, result: Result, sections: list[answers.Section]) -> None:
    answers.finish(tx, own_run(tx, worker, runtime, result.run_id), result, sections)
    erasure.erase_from_result(tx, result.run_id)


def lapsed_workers(tx: Tx) -> list[str]:
    """Returns the workers whose lease has run out, and those that have runs but no lease.

    The latter is left when one replica dismisses a worker while another's slow check-in is still giving it runs.
    """
    return tx.column(queries.LAPSED_WORKERS, now=time.time())


def dismiss(tx: Tx, worker_id: str, *, only_if_lapsed: bool = False) -> None:
    """Forgets a worker that is gone. Its runs are cut off, and a remote runtime that has no other is offline."""
    if worker := tx.find(WorkerLease, id=worker_id):
        if only_if_lapsed and worker.lease_until >= time.time():
            return
        tx.remove(worker)
        runtime = tx.roster.runtimes.get(worker.runtime)
        if runtime and runtime.kind == "remote" and not tx.find(WorkerLease, runtime=runtime.id):
            _set_state(tx, runtime, online=False, problem=None)
    for held in tx.all(Run, state=RunState.RUNNING, worker=worker_id):
        if (run := tx.locked(Run, held.id)).state == RunState.RUNNING:
            endings.cut_off(tx, run)


def restart(tx: Tx, *, alone: bool) -> None:
    """Gives remote workers time to find a bot that has just started. With no other replica, its own are dismissed."""
    for worker in tx.all(WorkerLease):
        runtime = tx.roster.runtimes.get(worker.runtime)
        if runtime and runtime.kind == "remote":
            tx.change(worker, lease_until=max(worker.lease_until, time.time() + tx.settings.lease_seconds))
        elif alone:
            dismiss(tx, worker.id)


def own_run(tx: Tx, worker: str, runtime: str, run_id: int) -> Run:
    """Returns the run, locked. A worker may speak only for the runs that it was given."""
    if not tx.find(Run, id=run_id, worker=worker, runtime=runtime):
        raise JobSourceRefusal(f"Run {run_id} does not belong to this worker")
    return tx.locked(Run, run_id)


def _held_by(tx: Tx, report: CheckIn) -> dict[int, tuple[str, ...]]:
    """Returns the ids of the worker's runs, with what each waits for."""
    rows = tx.connection.execute(queries.RUNNING_ON_WORKER, {"runtime": report.runtime, "worker": report.worker})
    return {row.id: row.waits_for for row in rows}


def _waits_that_ended(report: CheckIn, held: dict[int, tuple[str, ...]]) -> list[Resume]:
    return [
        Resume(active.run_id, ended)
        for active in report.active
        if active.run_id in held and (ended := tuple(key for key in active.waits_for if key not in held[active.run_id]))
    ]


def _renew(tx: Tx, report: CheckIn, runtime: RuntimeRecord | None) -> float:
    """Returns the time that is left of the lease. A recent renewal is not written again."""
    lease = tx.settings.lease_seconds * (REMOTE_LEASES if not runtime or runtime.kind == "remote" else 1)
    now, worker = time.time(), tx.find(WorkerLease, id=report.worker)
    if not worker:
        worker = tx.add(
            WorkerLease(id=report.worker, runtime=report.runtime, lease_until=now + lease, max_runs=report.max_runs)
        )
    elif worker.runtime != report.runtime:
        raise JobSourceRefusal("This worker belongs to another runtime")
    elif worker.lease_until - now < 0.9 * lease or worker.max_runs != report.max_runs:
        worker = tx.change(worker, lease_until=now + lease, max_runs=report.max_runs)
    return worker.lease_until - now


def _note_runtime(tx: Tx, report: CheckIn, runtime: RuntimeRecord) -> None:
    """Records the runtime's state. A worker that takes no runs is being replaced, so its problems do not count."""
    problem = report.problem if report.max_runs else runtime.problem
    if not runtime.online or runtime.problem != problem:
        _set_state(tx, runtime, online=True, problem=problem)
    tool_problems = {failing.tool: failing.problem for failing in report.tool_problems}
    if report.max_runs and (runtime.refusal or runtime.tool_problems != tool_problems):
        tx.roster_changed()
        tx.change(runtime, refusal=None, tool_problems=tool_problems)


def _set_state(tx: Tx, runtime: RuntimeRecord, *, online: bool, problem: str | None) -> None:
    tx.roster_changed()
    tx.change(runtime, online=online, problem=problem)
    if online:
        outbox.reset_throttle(tx, f"offline:{runtime.id}")
    if online == runtime.online:
        return
    for run in tx.all(Run, state=RunState.WAITING, runtime=runtime.id):
        if (run := tx.locked(Run, run.id)).state != RunState.WAITING:
            continue
        if not online:
            queue.show_if_offline(tx, run)
        elif run.has_line:  # it may have to wait its turn, but no longer for the runtime
            thread_requests.refresh_lines(tx, run)
