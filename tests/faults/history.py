"""What Slack and the model saw. Nothing here comes from Beckon's database or logs."""

from dataclasses import dataclass, field


@dataclass
class Comment:
    """A member's. `wordings` holds the agents that it named: as first written, and after each edit."""

    marker: str
    author: str
    channel: str
    ts: str
    thread: str
    wordings: list[tuple[str, ...]]
    is_note: bool = False
    names_a_person: bool = False
    undelivered: frozenset[str] = frozenset()  # as for a `pieces.Root`


@dataclass(frozen=True)
class Call:
    """One request to the model. Its answer, if one is posted, carries its marker."""

    marker: str
    agent: str
    at: float
    requests: frozenset[str]
    read: frozenset[str] = frozenset()  # every marker in the prompt


@dataclass(frozen=True)
class Post:
    """The app's, as it stands at the end. An answer has an `agent` and its call's `marker`."""

    channel: str
    ts: str
    thread: str
    text: str = ""
    agent: str | None = None
    marker: str | None = None
    names: tuple[str, ...] = ()
    is_status_line: bool = False


@dataclass(frozen=True)
class Retry:
    """A failed run's line, on which someone pressed Retry."""

    channel: str
    ts: str
    agent: str


@dataclass
class History:
    """People press every Retry and Continue that they see. Only those in `never_start` cancel what they asked for."""

    access: dict[str, set[str]]  # by agent: who may run it
    never_start: set[str] = field(default_factory=set)
    assignees: dict[str, str] = field(default_factory=dict)  # by channel
    comments: list[Comment] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    posts: list[Post] = field(default_factory=list)
    retries: set[Retry] = field(default_factory=set)
