"""Judges the stories, and what the database holds at the end. It shares no code with the bot.

Times are those of the bot's clock.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.faults import pieces
from tests.faults.checker import DOUBLED, LEFTOVER, SERVED_TWICE

WORDLESS = "threads with no word of their request"
MISPLACED = "answers in the wrong piece of work"
MISPLACED_CARD = "approvals in the wrong piece of work"
MISPLACED_COMMIT = "commits in the wrong piece of work"
NOT_ALLOWED = "writes that nobody allowed"
WRONG_SIGN_IN = "calls with the wrong person's sign-in"
UNAUDITED_WRITE = "writes missing from the audit trail"
UNAUDITED_APPROVAL = "approvals missing from the audit trail"
FORGE_TWICE = "forge events acted on twice"
SILENT_ALERT = "alerts with no word"
WRITTEN_TWICE = "writes done twice"
FIRED_TWICE = "schedules fired twice"
NEVER_FIRED = "schedules never fired"
NOT_ERASED = "deleted texts that remain"
RAN_ON_OLD_TEXT = "runs on text that was taken back"
OVERSPENT = "runs past their budget"
LEDGER = "ledgers that disagree with the model server"
MAY_YET_MEND = (WORDLESS, NOT_ERASED, SILENT_ALERT)
FIRES_WITHIN_SECONDS = 20
MARKER = re.compile(r"\bS\d+\b")
THREADS_LINKED = 20
UNLINKED = re.compile(r"earlier threads \((\d+)\), which get no link")
SECRET = re.compile(r"secret-\d+-x")


@dataclass
class Story:
    """`owed` holds patterns, each of which one post in its piece of work must come to match."""

    kind: str
    marker: str
    thread: str
    owed: list[str]
    by: str = ""
    root: pieces.Root | None = None  # if it is a top-level request that may join another
    forge_events: list[str] = field(default_factory=list)  # patterns, each of which at most one notice may match
    answers: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # from the app itself, ephemerals included
    cards: list[str] = field(default_factory=list)  # the notices that are approvals, open or decided
    status_lines: list[str] = field(default_factory=list)  # and the cards that are still open
    taken_back_at: float | None = None  # by an edit or a deletion, while the app, which had stored it, was down


@dataclass
class Alert:
    """One firing of an alert: its first message, and then its repeats."""

    messages: list[Story]
    has_resolved: bool = False


@dataclass(frozen=True)
class Pull:
    branch: str
    markers: frozenset[str]  # in the names of its files


@dataclass(frozen=True)
class Audited:
    action: str
    actor: str | None = None
    details: dict = field(default_factory=dict)
    arguments: str = ""


@dataclass(frozen=True)
class Asked:
    """One request to the model."""

    agent: str
    at: float
    markers: frozenset[str]
    runs_paid_for: int = 0  # by the budget as it stood then


@dataclass
class Seen:
    """What Slack, the model, the tool servers and the forge saw of the stories."""

    stories: list[Story] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    paid: list[Asked] = field(default_factory=list)  # the requests of the agent with a budget whose answer was posted
    writes: list[str] = field(default_factory=list)
    issues: list[tuple[str, str]] = field(default_factory=list)  # in the tracker: the title, and whose sign-in made it
    sign_ins: int = 0
    to_deny: set[str] = field(default_factory=set)  # markers
    allowed: set[str] = field(default_factory=set)  # the markers on whose card someone pressed Allow
    alerts: list[Alert] = field(default_factory=list)
    pulls: dict[str, Pull] = field(default_factory=dict)  # by the marker of the thread that links to it
    deleted: set[str] = field(default_factory=set)
    shown: str = ""  # all that the app shows in the channel of the deletions
    firings: dict[str, list[float]] = field(default_factory=dict)  # by schedule: when it was posted


@dataclass(frozen=True)
class Account:
    """One agent's requests to the model. Each that the server completed reports the same number of tokens."""

    completed: int
    posted: int
    cut_off: int  # runs, each of which may have been unable to report its last request
    in_ledger: float
    estimated: float = 0  # the part of it that is from runs with a request that the server never completed


@dataclass(frozen=True)
class End:
    started_between: tuple[float, float]
    now: float
    stored: str  # all that the database holds
    accounts: dict[str, Account]
    trail: list[Audited]
    minutes_down: frozenset[int] = frozenset()  # in which the app was hardly able to post, counted from 1970


def check(seen, end):
    """Returns what is wrong, as a list of sentences under each kind."""
    taken_back = {story.marker: story.taken_back_at for story in seen.stories if story.taken_back_at}
    return (
        _check_threads(seen)
        | _check_calls(seen)
        | _check_trail(seen, end.trail)
        | _check_alerts(seen)
        | {
            FIRED_TWICE: [f"{name}, {each}" for name, times in seen.firings.items() for each in _surplus(times, end)],
            NEVER_FIRED: [f"{name}, {each}" for name, times in seen.firings.items() for each in _missed(times, end)],
            NOT_ERASED: [
                f"{secret} in {place}"
                for place, text in {"the database": end.stored, "Slack": seen.shown}.items()
                for secret in sorted(seen.deleted.intersection(SECRET.findall(text)))
            ],
            RAN_ON_OLD_TEXT: [
                marker
                for asked in seen.asked
                for marker in asked.markers
                if asked.at > taken_back.get(marker, asked.at)
            ],
            OVERSPENT: [
                f"run {number}, for {sorted(asked.markers)}, on a budget for {asked.runs_paid_for}"
                for number, asked in enumerate(seen.paid, 1)
                if number > asked.runs_paid_for
            ],
            LEDGER: [
                f"{agent}: {each}"
                for agent, each in end.accounts.items()
                if not max(each.posted, each.completed - each.cut_off)
                <= each.in_ledger
                <= each.completed + each.estimated
            ],
        }
    )


def _check_threads(seen):
    piece_of, threads = _pieces(seen.stories), {story.thread: story for story in seen.stories}.values()
    answers, belongs_to = defaultdict(list), defaultdict(set)
    for story in threads:
        answers[piece_of[story.thread]] += story.answers
    for story in seen.stories:
        belongs_to[story.marker].add(piece_of[story.thread])

    excused = _excused_from_a_link(threads, piece_of)

    def readable_from(story):
        """A thread that has neither an answer nor a link does not lead to the rest of its piece of work."""
        leads_on = _has_answer_or_link(story) or story.thread in excused
        return story.notices + (answers[piece_of[story.thread]] if leads_on else [])

    def strays(story, markers):
        found = (marker for marker in sorted(set(markers)) if piece_of[story.thread] not in belongs_to[marker])
        return [f"{marker} is under {story.marker} ({story.kind})" for marker in found]

    return {
        WORDLESS: [
            f"{story.marker} ({story.kind}) lacks {word!r}, and has {story.answers + story.notices}"
            for story in seen.stories
            for word in story.owed
            if not _matches(word, readable_from(story))
        ],
        DOUBLED: [
            f"{story.marker} ({story.kind}) has {answers[piece_of[story.thread]]}"
            for story in seen.stories
            if any(_matches(word, answers[piece_of[story.thread]]) > 1 for word in story.owed)
        ],
        LEFTOVER: [f"{story.marker} ({story.kind}): {line}" for story in threads for line in story.status_lines],
        MISPLACED: [stray for story in threads for stray in strays(story, MARKER.findall(" ".join(story.answers)))],
        MISPLACED_CARD: [stray for story in threads for stray in strays(story, MARKER.findall(" ".join(story.cards)))],
        MISPLACED_COMMIT: [
            f"the pull request of {marker} has the files of {sorted(pull.markers)}"
            for marker, pull in seen.pulls.items()
            if pull.markers != {marker}
        ],
        FORGE_TWICE: [
            f"{story.marker}: {event}"
            for story in seen.stories
            for event in story.forge_events
            if _matches(event, story.notices) > 1
        ],
    }


def _has_answer_or_link(story):
    return story.answers or any("/archives/" in notice for notice in story.notices)


def _excused_from_a_link(threads, piece_of):
    """Of a person's threads in one run, only the newest 20 get a link. The answer's thread says how many got none."""
    excused = set()
    for answered in threads:
        for count in UNLINKED.findall(" ".join(answered.notices)):
            own = (story for story in threads if piece_of[story.thread] == piece_of[answered.thread])
            earlier = sorted(story.thread for story in own if story.thread < answered.thread)
            excused.update(earlier[: 1 - THREADS_LINKED][-int(count) :])
    return excused


def _pieces(stories):
    """Returns the piece of work of each thread."""
    piece_of = {story.thread: story.thread for story in stories}
    for kind in {story.kind for story in stories}:
        piece_of |= pieces.of_threads(story.root for story in stories if story.kind == kind and story.root)
    return piece_of


def _check_calls(seen):
    by_marker, written = {story.marker: story for story in seen.stories}, _written(seen)
    return {
        WRITTEN_TWICE: [f"{marker}, {count} times" for marker, count in Counter(written).items() if count > 1],
        NOT_ALLOWED: [
            marker for marker in written if by_marker[marker].kind == "approval" and marker not in seen.allowed
        ],
        WRONG_SIGN_IN: [
            f"{marker} of {by_marker[marker].by} was made as {user}"
            for marker, user in seen.issues
            if user != by_marker[marker].by
        ],
    }


def _written(seen):
    return [*MARKER.findall(" ".join(seen.writes)), *(marker for marker, _ in seen.issues)]


def _check_trail(seen, trail):
    """An entry for an approval holds no arguments, so decisions are counted by who made them."""
    called = MARKER.findall(" ".join(entry.arguments for entry in trail if entry.action == "tool_called"))
    published = {f"beckon/{entry.details['branch']}" for entry in trail if entry.action == "code_published"}
    decided = Counter((entry.details["decision"], entry.actor) for entry in trail if entry.action == "approval_decided")
    cards = [card for story in {story.thread: story for story in seen.stories}.values() for card in story.cards]
    verdicts = re.findall(r"(Allowed|Denied) by (\w+)", "\n".join(cards))
    shown = Counter((verdict.lower(), f"U{name.upper()}") for verdict, name in verdicts)
    return {
        UNAUDITED_WRITE: [
            *(Counter(_written(seen)) - Counter(called)),
            *(pull.branch for pull in seen.pulls.values() if pull.branch not in published),
        ],
        UNAUDITED_APPROVAL: [f"{verdict} by {person}" for verdict, person in (shown - decided).elements()],
    }


def _check_alerts(seen):
    """Of a firing's messages, any one has the answer: the one that the app heard of first. The others have a link.

    If it heard of the next firing before all of them and their resolution, they all link to the answer of that firing.
    """
    silent, twice = [], []
    for alert in seen.alerts:
        name = f"{alert.messages[0].marker} at {alert.messages[0].thread}"
        answered = [message for message in alert.messages if message.answers]
        if not (answered or alert.has_resolved):
            silent.append(f"{name} has no answer")
        elif sum(len(message.answers) for message in answered) > 1:
            twice.append(f"the alert {name}")
        elif answered and alert.has_resolved and not _matches("has .*resolved", answered[0].notices):
            silent.append(f"{name} was not told of its resolution")
        silent += [
            f"{name} has neither an answer nor a link at {message.thread}"
            for message in alert.messages
            if not (message.answers or _matches("This repeats", message.notices))
        ]
    return {SILENT_ALERT: silent, SERVED_TWICE: twice}


def _matches(pattern, posts):
    return sum(len(re.findall(rf"(?:{pattern})\b", post)) for post in posts)


def _surplus(times, end):
    """A schedule is due at the start of every minute. A minute may also have the post that the one before it lacks."""
    posts, first, unposted = Counter(int(at // 60) for at in times), int(end.started_between[0] // 60), 0
    for minute in range(first, int(end.now // 60) + 1):
        unposted = min(unposted, 1) + (minute > first) - posts[minute]
        if unposted < 0:
            yield f"{posts[minute]} times in minute {minute - first}"
            unposted = 0


def _missed(times, end):
    """Of the times that fall into downtime only the last fires, so a minute in which the app was down needs no post."""
    posted, first = {int(at // 60) for at in times}, int(end.started_between[0] // 60)
    due = range(int(end.started_between[1] // 60) + 1, int((end.now - FIRES_WITHIN_SECONDS) // 60) + 1)
    return [f"in minute {minute - first}" for minute in due if minute not in posted | end.minutes_down]
