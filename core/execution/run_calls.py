"""The bot answers a run's calls here. A call is authorised by its run, which must be the caller's own."""

from collections.abc import Callable
from typing import Any

from core.domain.records import Run
from core.domain.states import RunState
from core.execution import changes, claims, conversations, usage
from core.queueing import live_lines
from core.runtimes.calls import Call, DownloadFile, ReportUsage, ShowProgress
from core.runtimes.code_calls import ReportChange
from core.runtimes.conversation_calls import KeepState, ReadOrigin, RecallState
from core.runtimes.file_calls import DescribeFile, ReadFile
from core.runtimes.protocol import JobSourceRefusal
from core.store import Tx
from core.tools import handlers as tools
from core.tools.calls import BeginServerCall, EndServerCall, OpenTools, UseBuiltIn


def _report_usage(tx: Tx, run: Run, call: ReportUsage) -> bool:
    return usage.accrue(tx, run, call.usage)


def _find_upload(tx: Tx, run: Run, call: DescribeFile | DownloadFile | ReadFile) -> Any:
    return claims.upload(tx, run.worker or "", run.runtime, run.id, call.attachment_id)


# Each handler runs in one transaction, with the run locked. What it returns is the reply, unless the call has a second
# step that waits for the network: see `StoreJobSource.after`.
HANDLERS: dict[type[Call[Any]], Callable[[Tx, Run, Any], Any]] = {
    DescribeFile: _find_upload,
    DownloadFile: _find_upload,
    ReadFile: _find_upload,
    ReadOrigin: conversations.read_origin,
    RecallState: conversations.recall_state,
    KeepState: conversations.keep_state,
    ReportChange: changes.report,
    ReportUsage: _report_usage,
    ShowProgress: lambda tx, run, call: live_lines.report(tx, run, call.progress),
    OpenTools: tools.open_tools,
    UseBuiltIn: tools.use_built_in,
    BeginServerCall: tools.begin_server_call,
    EndServerCall: tools.end_server_call,
}
AFTER_THE_END = (ReportUsage, EndServerCall)  # the calls that a run may still make once it was stopped or cut off


def answer(tx: Tx, worker: str, runtime: str, run_id: int, call: Call[Any]) -> Any:
    if not tx.find(Run, id=run_id, worker=worker, runtime=runtime):
        raise JobSourceRefusal(f"Run {run_id} does not belong to this worker")
    run = tx.locked(Run, run_id)
    if run.state != RunState.RUNNING and not isinstance(call, AFTER_THE_END):
        raise JobSourceRefusal(f"Run {run_id} is not a run in progress")
    if type(call) not in HANDLERS:
        raise JobSourceRefusal(f"The bot does not answer the call {type(call).__name__}")
    return HANDLERS[type(call)](tx, run, call)
