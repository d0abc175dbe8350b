"""The calls that a run can make to the bot. `core.execution.run_calls` has the table of what answers each.

To add one, write a frozen dataclass that extends `Call[its reply]`. Its class name is its name on the wire, and its
fields and its reply travel as JSON, except that a reply of `bytes` travels as it is. A call is repeated while the bot
cannot be reached, so answering it twice must do no harm.
"""

from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, get_args, runtime_checkable

from pydantic import TypeAdapter

from core.domain.jobs import Progress, Usage
from core.runtimes.protocol import RunContext, RunFailure

R = TypeVar("R")
CALLS: dict[str, type["Call[Any]"]] = {}
_SHAPES: dict[type, tuple[TypeAdapter[Any], TypeAdapter[Any] | None]] = {}
BOT_TOO_OLD = "The bot runs an older Beckon than this computer, and cannot do what the run needs. Upgrade the bot."


class Call(Generic[R]):
    """A request from a run to the bot, whose reply is an `R`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        CALLS[cls.__name__] = cls


@dataclass(frozen=True)
class DownloadFile(Call[bytes]):
    attachment_id: str


@dataclass(frozen=True)
class ReportUsage(Call[bool]):
    """The reply is whether the run may go on."""

    usage: Usage  # the run's total so far


@dataclass(frozen=True)
class ShowProgress(Call[float]):
    """The reply is how many seconds the run should wait before it sends more."""

    progress: Progress


@runtime_checkable
class CallingSource(Protocol):
    """A `JobSource` that takes calls. One written for release 0.1 does not, and still serves runs that need none."""

    async def call(self, worker: str, runtime: str, run_id: int, call: Call[R]) -> R:
        """Raises JobSourceRefusal unless the run is this worker's, and RunFailure if the call cannot be answered."""


@runtime_checkable
class CallingContext(Protocol):
    """A `RunContext` that can call the bot, as the worker's own can."""

    async def call(self, call: Call[R]) -> R: ...


async def call_bot(context: RunContext, call: Call[R]) -> R:
    """Makes the call for this run, and waits out a break in the connection. Raises RunFailure."""
    if not isinstance(context, CallingContext):
        raise RunFailure(BOT_TOO_OLD)
    return await context.call(call)


def shapes(kind: type[Call[Any]]) -> tuple[TypeAdapter[Any], TypeAdapter[Any] | None]:
    """Returns how a call of this kind and its reply are written as JSON. A reply of bytes has no such shape."""
    if kind not in _SHAPES:
        [reply] = get_args(vars(kind)["__orig_bases__"][0])
        _SHAPES[kind] = TypeAdapter(kind), None if reply is bytes else TypeAdapter(reply)
    return _SHAPES[kind]
