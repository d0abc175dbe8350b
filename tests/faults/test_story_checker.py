"""The checker of the stories on small made-up records: what the rules allow is not counted, and each fault is."""

from dataclasses import replace

import pytest

from tests.faults import story_checker as kinds
from tests.faults.checker import DOUBLED, SERVED_TWICE
from tests.faults.pieces import Root
from tests.faults.story_checker import Alert, Audited, End, Pull, Seen, Story, check

LINK = "<https://example.com/archives/C/p2|answered here>"
CARD = 'refund (desk) {"order": "S1"} Allowed by Ada'
REPEATS, RESOLVED = "This repeats an earlier alert", "This alert has <https://example.com|resolved>"
CALLED = Audited("tool_called", arguments='{"order": "S1"}')
DECIDED = Audited("approval_decided", "UADA", {"decision": "allowed"})
PUBLISHED = Audited("code_published", "UADA", {"branch": "one"})


def asked(number, *answers, by="UADA", **shown):
    root = Root(f"{number}.0", by, frozenset({"clerk"}))
    return Story("approval", f"S{number}", root.ts, [f"clerk on S{number}"], by, root, answers=[*answers], **shown)


def answered(number=1, **shown):
    return asked(number, f"clerk on S{number}", **shown)


def backlog(linked, unlinked, said):
    """One answer for many threads. Its own says that `said` of them get no link."""
    first, last = 100, 100 + unlinked + linked
    answer = "; ".join(f"clerk on S{number}" for number in range(first, last + 1))
    earlier = [asked(number, notices=[LINK] * (number >= first + unlinked)) for number in range(first, last)]
    return Seen([*earlier, asked(last, answer, notices=[f"in earlier threads ({said}), which get no link"])])


def firing(*posts, has_resolved=False):
    """Each of `posts` has the answers and the notices under one of its messages."""
    messages = [Story("watch", "S1", "1.0", [], answers=answers, notices=notices) for answers, notices in posts]
    return Seen(alerts=[Alert(messages, has_resolved)])


def counts(seen, *trail):
    findings = check(seen, End((0, 0), 0, "", {}, [*trail]))
    return {kind: len(found) for kind, found in findings.items() if found}


BOTH = "clerk on S1; clerk on S2"
WRITTEN = Seen([answered(cards=[CARD])], writes=["refund S1"], allowed={"S1"})
SIGNED_IN = Seen([answered()], issues=[("S1", "UADA")], allowed={"S1"})
ALLOWED = {
    "one answer to requests that continue each other": [Seen([asked(1, notices=[LINK]), asked(2, BOTH)])],
    "the oldest of over 20 threads with no link": [backlog(linked=19, unlinked=2, said=2)],
    "a card under the request that continues its own": [Seen([answered(), answered(2, cards=[CARD])]), DECIDED],
    "an allowed write that is audited": [WRITTEN, CALLED, DECIDED],
    "a call with the asker's sign-in": [SIGNED_IN, CALLED],
    "a pull request with its own files": [Seen(pulls={"S1": Pull("beckon/one", {"S1"})}), PUBLISHED],
    "an alert that repeats and resolves": [firing((["Done"], [RESOLVED]), ([], [REPEATS]), has_resolved=True)],
    "a repeat that came first": [firing(([], [REPEATS]), (["Done"], []))],
}
FAULTY = {
    "a joined thread with no link": (kinds.WORDLESS, Seen([asked(1), asked(2, BOTH)])),
    "one of the newest 20 threads with no link": (kinds.WORDLESS, backlog(linked=18, unlinked=2, said=2)),
    "more threads with no link than are told of": (kinds.WORDLESS, backlog(linked=19, unlinked=2, said=1)),
    "an answer in both joined threads": (DOUBLED, Seen([answered(), asked(2, BOTH)])),
    "an answer under another person's request": (
        kinds.MISPLACED,
        Seen([answered(), asked(2, BOTH, by="UBOB")]),
    ),
    "a card under another person's request": (
        kinds.MISPLACED_CARD,
        Seen([answered(), answered(2, by="UBOB", cards=[CARD])]),
        DECIDED,
    ),
    "a pull request with another thread's file": (
        kinds.MISPLACED_COMMIT,
        Seen(pulls={"S1": Pull("beckon/one", {"S1", "S2"})}),
        PUBLISHED,
    ),
    "a write without Allow": (kinds.NOT_ALLOWED, replace(WRITTEN, allowed=set()), CALLED, DECIDED),
    "a second write": (kinds.WRITTEN_TWICE, replace(WRITTEN, writes=["refund S1"] * 2), CALLED, CALLED, DECIDED),
    "another person's sign-in": (kinds.WRONG_SIGN_IN, replace(SIGNED_IN, issues=[("S1", "UBOB")]), CALLED),
    "a write with no entry": (kinds.UNAUDITED_WRITE, WRITTEN, DECIDED),
    "a pull request with no entry": (kinds.UNAUDITED_WRITE, Seen(pulls={"S1": Pull("beckon/one", {"S1"})})),
    "an approval with no entry": (kinds.UNAUDITED_APPROVAL, WRITTEN, CALLED),
    "an approval under another name": (kinds.UNAUDITED_APPROVAL, WRITTEN, CALLED, replace(DECIDED, actor="UBOB")),
    "a review that is shown twice": (
        kinds.FORGE_TWICE,
        Seen([answered(forge_events=["carol wrote"], notices=["carol wrote"] * 2)]),
    ),
    "an alert that only links": (kinds.SILENT_ALERT, firing(([], [REPEATS]))),
    "a repeat with no link": (kinds.SILENT_ALERT, firing((["Done"], []), ([], []))),
    "a resolution that is not told": (kinds.SILENT_ALERT, firing((["Done"], []), has_resolved=True)),
    "a repeat that starts the agent": (SERVED_TWICE, firing((["Done"], []), (["Done"], []))),
}


@pytest.mark.parametrize("case", ALLOWED)
def test_what_the_rules_allow_is_not_counted(case):
    assert counts(*ALLOWED[case]) == {}


@pytest.mark.parametrize("case", FAULTY)
def test_each_fault_is_counted_once_and_as_its_own_kind(case):
    kind, *records = FAULTY[case]
    assert counts(*records) == {kind: 1}
