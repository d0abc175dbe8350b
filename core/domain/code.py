"""These values describe work on a git repository. They are stored, and travel between the bot and workers as JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CodeSetup:
    """A worker says with this where its runtime's branches are, and how they may be used."""

    place: str  # the same for runtimes on one repository and computer; it names neither
    is_shared: bool = False
    is_sandboxed: bool = False
    can_publish: bool = False


@dataclass(frozen=True)
class Diff:
    """A branch's files, committed or not, differ from the commit that it began at by this much."""

    tree: str  # git's id for the state of the files
    file_count: int = 0
    added: int = 0
    removed: int = 0
    summary: str = ""  # a line for each file
    patch: str = ""


@dataclass(frozen=True)
class PublishOrder:
    id: int
    branch: str
    tree: str  # the state that the button showed
    credit: str  # the body of the commit's message
    is_update: bool = False  # the pull request is open already


@dataclass(frozen=True)
class PublishOutcome:
    id: int
    is_pushed: bool = False
    address: str = ""
    failure: str = ""
    output: str = ""  # the end of what the last command printed
    newer: Diff | None = None  # nothing was pushed, because this is the state by now


@dataclass(frozen=True)
class CodeReport:
    """A worker whose runtime works on a repository adds this to each check-in."""

    setup: CodeSetup
    outcomes: tuple[PublishOutcome, ...] = ()  # each is repeated for as long as its order is
