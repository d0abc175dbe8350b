"""The calls with which a runtime learns who asks and where, and keeps its state for a conversation with the bot."""

from dataclasses import dataclass

from core.runtimes.calls import Call


@dataclass(frozen=True)
class Asker:
    id: str
    name: str


@dataclass(frozen=True)
class Origin:
    """Who asked for a run, where, and in which words."""

    requesters: tuple[Asker, ...]
    channel_id: str
    channel_name: str
    thread_ts: str
    request: str


@dataclass(frozen=True)
class ReadOrigin(Call[Origin]):
    pass


@dataclass(frozen=True)
class RecallState(Call[str]):
    """The reply is what was last kept for the run's conversation, or nothing."""


@dataclass(frozen=True)
class KeepState(Call[None]):
    state: str  # it must hold nobody's words, because a deletion does not reach it
