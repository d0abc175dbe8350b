"""Words an issue, its teams and its discussions for an agent. All of it comes from the run's own issue."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from core.domain import access, limits
from core.domain.jobs import Passage
from core.domain.mentions import Name
from core.domain.records import AgentOrTeam, Comment, Discussion, Issue, Member, Run, Trigger
from core.domain.states import RunState, Source
from core.queueing import fallbacks
from core.store import Tx, queries

HANDLES_LISTED = 50
CUT = "[Older comments were left out to save room.]"
START_CUT = "[The start of this comment was left out to save room.]\n"
_REFERENCE = re.compile(r"<@(\w+)>")
_TAG = re.compile(r"<(?=/?comment\b)", re.IGNORECASE)

LEADING = """\
Do what is yours, and delegate the rest: write a member's @handle with a clear task. You are called again when \
delegated work ends. When all is done, sum it up without any @handle."""
WHY = {
    Source.MENTION: "you were mentioned",
    Source.OFFER: "its author picked you",
    Source.LEADER: "your team was mentioned",
    Source.REPLY: "it replies to you",
    Source.DISCUSSION: "you take part in this discussion",
    Source.ASSIGNEE: "you are the assignee",
}
DOING = {
    "offline": "is waiting for its runtime, which is offline",
    RunState.WAITING: "has not started yet",
    RunState.RUNNING: "is still working",
    RunState.FAILED: "failed",
}


class PromptBuilder:
    def __init__(self, tx: Tx, agent: AgentOrTeam, triggers: list[Trigger]) -> None:
        self._tx = tx
        self._agent = agent
        self._triggers = triggers
        self._openings: dict[object, str] = {}
        self._budget = limits.HISTORY_CHARS

    def issue(self, issue: Issue) -> str:
        assignee = self._tx.roster.get(issue.assignee_id)
        person = issue.assignee_member and self._member(issue.assignee_member).name
        place = f"direct messages with {self._member(issue.dm_with).name}" if issue.dm_with else f"#{issue.name}"
        facts = {
            "Channel": place,
            "Topic": self._named(issue.topic),
            "Purpose": self._named(issue.purpose),
            "Status": issue.status,
            "Assignee": assignee.handle if assignee else person or "nobody",
        }
        return "\n".join(["# The issue", *(f"{name}: {value}" for name, value in facts.items() if value)])

    def handles(self, run: Run) -> Iterator[Passage]:
        roster = self._tx.roster
        reachable = access.callable_by(roster, *map(self._member, run.requesters))
        others = (each for each in reachable if roster.target(each.id).agent_id != self._agent.id)
        if lines := [f"- @{each.handle}: {each.description or each.name}" for each in islice(others, HANDLES_LISTED)]:
            yield Passage("\n".join(["# Whom you may call on", *lines]))

    def teams(self) -> Iterator[Passage]:
        roster = self._tx.roster
        for team in (roster[id] for id in dict.fromkeys(each.team_id for each in self._triggers) if id):
            seats = [
                f"- @{roster[seat.agent_id].handle} (agent): {seat.role}"
                if seat.agent_id
                else f"- @{self._member(seat.member_id or '').name} (person): {seat.role}"
                for seat in team.seats
            ]
            yield Passage(
                "\n".join(filter(None, [f"# You lead the team {team.name}", *seats, team.instructions, LEADING]))
            )

    def history(self, run: Run, requests: dict[int, Comment]) -> list[Passage]:
        """The budget is spent on the newest discussion first, and last on the rest of the channel."""
        passages: list[Passage] = []
        roots = []
        for number, discussion_id in reversed(list(enumerate(run.discussions, 1))):
            discussion = self._tx.get(Discussion, discussion_id)
            here = [each.comment_id for each in self._triggers if each.discussion_id == discussion_id]
            kept = {id: requests[id] for id in here}
            roots += [comment for comment in kept.values() if comment.ts == discussion.ts]
            heading = f"# Discussion {number}" if len(run.discussions) > 1 else "# The discussion"
            passages[:0] = [Passage(heading), *self._thread(discussion, kept)]
        return [*self._channel(run, roots[0]), *passages] if roots else passages

    def _channel(self, run: Run, root: Comment) -> list[Passage]:
        before = {"issue_id": run.issue_id, "ts": root.ts, "count": limits.CHANNEL_COMMENTS}
        recent = []
        for each in self._tx.select(Comment, queries.ROOTS_BEFORE, **before):
            if each.discussion_id not in run.discussions:  # with its last answer, to which the request may refer
                answer = {"discussion_id": each.discussion_id, "position": root.position}
                recent += [*self._tx.select(Comment, queries.ANSWER_BEFORE, **answer), each]
        shown = self._affordable(recent)
        cut = [Passage(CUT)] if len(shown) < len(recent) else []
        passages = [*cut, *map(self._passage, reversed(shown))]
        return [Passage("# The channel's latest comments"), *passages] if passages else []

    def _thread(self, discussion: Discussion, kept: dict[int, Comment]) -> list[Passage]:
        count = limits.HISTORY_COMMENTS + len(kept) + 2  # the root, and one more that shows whether any are left
        latest = self._tx.select(Comment, queries.HISTORY, discussion_id=discussion.id, count=count)
        root = next((each for each in latest if each.ts == discussion.ts), None)
        root = root or self._tx.find(Comment, issue_id=discussion.issue_id, ts=discussion.ts)
        if root and root.is_readable:
            kept.setdefault(root.id, root)
        replies = [each for each in latest if each.id not in kept]
        shown = self._affordable(replies[: limits.HISTORY_COMMENTS])
        passages = [self._passage(each) for each in sorted([*kept.values(), *shown], key=lambda each: each.position)]
        if len(shown) < len(replies):
            passages.insert(1 if root and root.is_readable else 0, Passage(CUT))
        return passages

    def _affordable(self, newest_first: list[Comment]) -> list[Comment]:
        """The comment at which the budget runs out keeps its end, or one very long answer would hide everything."""
        shown = []
        for comment in newest_first:
            if self._budget <= 0:
                break
            fits = len(comment.text) <= self._budget
            shown.append(comment if fits else replace(comment, text=START_CUT + comment.text[-self._budget :]))
            self._budget -= len(comment.text)
        return shown

    def _passage(self, comment: Comment) -> Passage:
        reasons = tuple(self._why(each) for each in self._triggers if each.comment_id == comment.id)
        marks = (comment.agent_id, comment.member_id, comment.app_name, comment.uploads, reasons)
        if marks not in self._openings:  # in a long thread, a few people write most of it
            self._openings[marks] = self._opening(comment, reasons)
        text = _TAG.sub("&lt;", self._named(comment.text))  # no comment can pose as another
        is_own = comment.agent_id == self._agent.id
        return Passage(f"<comment {self._openings[marks]}>\n{text}\n</comment>", comment.id, bool(reasons), is_own)

    def _opening(self, comment: Comment, reasons: tuple[str, ...]) -> str:
        if comment.agent_id:
            is_own = comment.agent_id == self._agent.id
            author, trusted = "you" if is_own else f"{self._tx.roster[comment.agent_id].handle} (agent)", True
        elif comment.member_id:
            member = self._member(comment.member_id)
            author, trusted = member.name, access.may_run(self._tx.roster, member, self._agent)
        else:
            author, trusted = f"{comment.app_name} (app)", False
        marks = {"from": author, "role": "request" if reasons else "history" if trusted else "background"}
        marks |= {"why": "; ".join(dict.fromkeys(reasons))} if reasons else {}
        marks |= {"files": ", ".join(each.attachment.name for each in comment.uploads)} if comment.uploads else {}
        return " ".join(f'{name}="{html.escape(value)}"' for name, value in marks.items())

    def _why(self, trigger: Trigger) -> str:
        if trigger.source == Source.FALLBACK:
            doing = DOING.get(fallbacks.activity(self._tx, trigger), "has ended its run")
            silent = self._tx.roster[trigger.watches].handle
            return f"you are the assignee, and step in because {silent} has not answered this and {doing}"
        if trigger.source == Source.REPORT:
            run = self._tx.get(Run, trigger.reports_on)
            outcome = f"failed: {run.failure or run.cause}" if run.state == RunState.FAILED else "is done"
            return f"the work that you delegated to {self._tx.roster[run.agent_id].handle} {outcome}"
        return WHY[trigger.source]

    def _named(self, text: str) -> str:
        def name(reference: re.Match[str]) -> str:
            colleague = self._tx.roster.resolve(Name("group", reference[1]))
            return "@" + (colleague.handle if colleague else self._member(reference[1]).name)

        return _REFERENCE.sub(name, text)

    def _member(self, id: str) -> Member:
        return self._tx.members([id])[0]
