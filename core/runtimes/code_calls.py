"""A runtime that works on a git repository has these dealings with its worker and the bot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from core.domain.code import CodeReport, CodeSetup, Diff, PublishOrder
from core.runtimes.calls import Call


@dataclass(frozen=True)
class ReportChange(Call[None]):
    """A run says how it left its branch, just before it answers."""

    diff: Diff
    setup: CodeSetup


@runtime_checkable
class WorksOnCode(Protocol):
    def code_report(self) -> CodeReport | None:
        """Returns what the next check-in says, or None if the runtime has no repository."""

    def publish(self, orders: tuple[PublishOrder, ...], wake: Callable[[], None]) -> None:
        """Starts the orders that are new, and calls `wake` as each ends. It is given all that are open, each time."""
