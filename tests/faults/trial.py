"""One trial: a storm, then calm until the bot has nothing left to do, and then the checks.

The seed decides what is said and which faults are drawn. Processes keep their own time, so no two trials are alike.
"""

import asyncio
import random
import re
import time
from collections import Counter
from contextlib import nullcontext

from bot.fake_slack import FakeSlack
from tests.faults import agents, breaks, checker, code_story, databases, story_checker
from tests.faults.people import ACCESS, OWNER, People
from tests.faults.plan import CLOCK_AHEAD_SECONDS, Outcome, Plan
from tests.faults.replicas import Replicas, configure
from tests.faults.stories import Stories
from tests.faults.storm import Storm
from tests.faults.story_agents import StoryAgents
from tests.faults.story_checker import Account, End, Seen
from tests.support import forges, tracker
from tests.support.model_server import INPUT_TOKENS, ScriptedModel
from tests.support.screens import text_of
from tests.support.tool_server import over_http

WORKSPACE = {"fallback_seconds": 0, "runs_per_minute": 0}  # the channel of the fallbacks has a setting of its own
SHORT_TIMERS = {"preview_seconds": 2, "lease_seconds": 10, "catch_up_seconds": 10}
COMMENTS_PER_CHANNEL = 40
QUIET_SECONDS = 12  # a round of catch-up, in which something could still happen a second time
UP_SECONDS = 20  # a minute in which the app was up for less counts as downtime
TAKEOVER_SECONDS = 20
OVERDUE_SECONDS = 20  # from the request to the model; the slowest answer takes 14


async def run(plan, folder):
    """`folder` gets the configuration, the logs and the SQLite file."""
    broken = plan.breaks if plan.catch_up else (*plan.breaks, breaks.NO_CATCH_UP)
    program = plan.catch_up and forges.gitea_program()
    with (
        databases.database(plan.database, folder) as database,
        forges.Gitea(program) if program else nullcontext() as gitea,
    ):
        async with (
            FakeSlack(plan.slacks_time, seed=plan.seed) as fake_slack,
            ScriptedModel() as model,
            ScriptedModel() as story_model,
            over_http() as shop,
            tracker.serve() as issue_tracker,
        ):
            with Replicas(database.replicas, folder, fake_slack, database.url, broken) as replicas:
                if database.replicas > 1 and not plan.default_timers:
                    replicas.after_deliverer_is_killed = database.shorten_takeover
                servers = shop, issue_tracker, gitea
                return await _Trial(plan, folder, database, fake_slack, (model, story_model), servers, replicas).run()


class _Trial:
    def __init__(self, plan, folder, database, fake_slack, models, servers, replicas):
        self.plan, self.folder, self.database, self.fake_slack = plan, folder, database, fake_slack
        self.models, self.replicas = models, replicas
        self.channels = max(plan.comments // COMMENTS_PER_CHANNEL, 4)
        self.people = People(fake_slack, plan.comments, self.channels, random.Random(f"people {plan.seed}"))
        self.history, self.seen = self.people.history, Seen()
        (tool_url, writes), self.tracker, gitea = servers
        self.code_tables, variables = code_story.set_up(gitea, folder) if gitea else ({}, {})
        replicas.environ |= variables
        self.completed, self.accounts = Counter(), {}  # both by agent
        self.story_agents = StoryAgents(models[1], tool_url, self.tracker.url, self.seen, self.completed)
        chance = random.Random(f"stories {plan.seed}")
        self.stories = None
        if plan.catch_up:
            self.stories = Stories(fake_slack, self.people, self.seen, writes, self.tracker, gitea, chance)
        self.storm = Storm(plan, fake_slack, database, replicas, self.people, self.stories, self._reload)
        self.started_between, self.calm_from = (0, 0), 0

    async def run(self):
        began = time.time()
        self._write_file()
        await self.replicas.fill()
        self.started_between = began, time.time()
        chance = random.Random(f"model {self.plan.seed}")
        loops = [agents.answer_calls(self.models[0], self.history, self.completed, chance, self.plan.slacks_time)]
        loops += [self.people.press_buttons()]
        loops += (
            [self.story_agents.answer_calls(self.stories.has_answered), self.stories.go_on()] if self.stories else []
        )
        async with asyncio.TaskGroup() as group:
            background = [group.create_task(each) for each in loops]
            await self.people.move_in()
            if self.stories:
                await self.stories.move_in(self.plan.fallback_seconds)
                self.stories.block_posts()
            await self.storm.run()
            self.calm_from = calm_from = time.time()
            findings = await self._calm()
            for task in background:
                task.cancel()
        self._write_what_was_seen()
        times = {"seconds of storm": round(calm_from - began), "seconds of calm": round(time.time() - calm_from)}
        return Outcome(self._figures() | (self._story_figures() if self.stories else {}) | times, findings)

    def _write_file(self):
        workspace = WORKSPACE | ({} if self.plan.default_timers else SHORT_TIMERS)
        own = {name: {"owner": OWNER, "access": to} for name, to in ACCESS.items()}
        more = self.story_agents.tables() | self.code_tables if self.stories else None
        configure(self.folder, self.models[0], workspace, own, more)

    def _reload(self):
        self.story_agents.version += 1
        self._write_file()
        self.replicas.reload()

    def _posts(self):
        calls = self.fake_slack.calls
        return [call for call in calls if call.method == "chat.postMessage" and "ts" in (call.response or {})]

    def _minutes_down(self):
        """The app was up in the seconds in which it posted, and throughout the calm, unless answers were overdue.

        Answers go before a schedule's post, and a post that still waits stands for the schedule's next time too.
        """
        seconds = {int(float(call.response["ts"]) + CLOCK_AHEAD_SECONDS) for call in self._posts()}
        seconds |= {*range(int(self.calm_from) + TAKEOVER_SECONDS * (self.database.replicas > 1), int(time.time()))}
        asked_at = {call.marker: call.at for call in self.history.calls}
        for post in self.history.posts:
            if post.agent:
                overdue = range(int(asked_at[post.marker]) + OVERDUE_SECONDS, int(float(post.ts)))
                seconds -= {second + CLOCK_AHEAD_SECONDS for second in overdue}
        up = Counter(second // 60 for second in seconds)
        return frozenset(minute for minute in self._minutes_due() if up[minute] < UP_SECONDS)

    def _minutes_due(self):
        return range(int(self.started_between[1] // 60) + 1, int(time.time() // 60) + 1)

    async def _calm(self):
        """Waits until all has been quiet for a while, or for longer if something is missing. Returns the findings."""
        self.fake_slack.faults.clear()
        if self.stories:
            self.stories.block_posts()
            await self.fake_slack.sockets.close()  # an edit whose event was dropped is looked for only after a break
            await self.stories.end()
        factor = 3 if self.plan.default_timers else 1
        progress, since = _Progress(self.fake_slack.calls), time.monotonic()
        while True:
            await asyncio.sleep(2)
            assert self.replicas.are_up()
            if progress.was_made():
                since = time.monotonic()
            if (quiet_for := time.monotonic() - since) < factor * QUIET_SECONDS:
                continue
            findings = self._check()
            may_mend = any(findings.get(kind) for kind in (*checker.MAY_YET_MEND, *story_checker.MAY_YET_MEND))
            is_waiting = (may_mend or self.fake_slack.delivery.retrying) and quiet_for < factor * self.plan.patience
            is_unfound = any(not findings.get(breaks.BREAKS[name].found_as) for name in self.plan.breaks)
            is_waiting |= is_unfound and quiet_for < factor * Plan.patience
            if not is_waiting and (not self.stories or self._has_had_a_firing()):
                return findings

    def _has_had_a_firing(self):
        """Whether the schedules have been due in a minute in which the app was up."""
        return bool(set(self._minutes_due()) - self._minutes_down())

    def _check(self):
        findings = checker.check(self.people.read_posts())
        for kind, found in story_checker.check(self.stories.read_posts(), self._end()).items() if self.stories else ():
            findings[kind] = findings.get(kind, []) + found
        return findings

    def _end(self):
        now, minutes_down = time.time(), self._minutes_down()  # Slack stands still while the database is read
        stored, trail, tokens, cut_off = databases.read(self.database.url)
        completed = self.completed
        posted = Counter(agent for agent, _ in {(post.agent, post.marker) for post in self.history.posts})
        accounts = {
            agent: Account(
                completed[agent],
                posted[agent],
                cut_off.get(agent, 0),
                *(int(total) / INPUT_TOKENS for total in tokens.get(agent, (0, 0))),
            )
            for agent in sorted({*completed, *tokens} - {code_story.AGENT})
        }
        self.accounts = accounts
        return End(self.started_between, now, stored, accounts, trail, minutes_down)

    def _write_what_was_seen(self):
        """Leaves a file beside the logs, for whoever looks into a finding."""
        channels, history = self.fake_slack.workspace.channels.values(), self.history
        previews = [each for channel in channels for own in channel.ephemerals.values() for each in own.values()]
        messages = [*previews, *(each for channel in channels for each in channel.messages.values())]
        calls = [
            (call.method, call.error, call.args.get("channel"), call.args.get("ts")) for call in self.fake_slack.calls
        ]
        records = [*history.comments, *history.calls, *history.retries, *self.seen.stories, *self.seen.asked]
        records += [(m["channel"], m.get("thread_ts"), m["ts"], m.get("username"), text_of(m)) for m in messages]
        (self.folder / "seen.txt").write_text("\n".join(map(str, [*records, *calls])))

    def _figures(self):
        history, calls = self.history, self.fake_slack.calls
        errors = Counter(call.error for call in calls)
        answered = {post.marker for post in history.posts if post.agent}
        logs = [replica.log for replica in self.replicas.killed + self.replicas.running]
        return {
            "replicas": self.database.replicas,
            "channels": self.channels,
            "comments": len(history.comments),
            "edits": self.people.edits,
            "clicks": self.people.clicks,
            "processes killed": len(self.replicas.killed),
            "database outages": min(self.plan.kills, 1),
            "rounds in which people waited for the bot to catch up": self.storm.pauses,
            "socket faults": self.storm.socket_faults,
            "events never delivered": len(self.fake_slack.delivery.lost) + len(self.fake_slack.delivery.unacked),
            "Web API calls": len(calls),
            "429s": errors["ratelimited"],
            "5xx": errors["http_503"],
            "dropped connections": errors["dropped"],
            "triggers served": len({(marker, call.agent) for call in history.calls for marker in call.requests}),
            "hand-offs": len({marker for call in history.calls for marker in call.requests} & answered),
            "model calls": len(history.calls),
            "answers": len(answered),
            "runs cut off or failed": len(history.calls) - len(answered),
            "status lines": sum("run_stop" in str(call.args) for call in self._posts()),
            "failures retried by a person": len(history.retries),
            "previews of comments that were seen late": len(self.people.late_previews),
            "reloads, in all processes": sum(log.count("Reloaded ") for log in logs),
            "tracebacks in the logs": sum(log.count("Traceback (most recent call last)") for log in logs),
        }

    def _story_figures(self):
        seen, accounts = self.seen, self.accounts.values()
        threads = {story.thread: story for story in seen.stories}.values()
        answers = " ".join(answer for story in threads for answer in story.answers)
        return {
            f"requests in stories: {kind}": count for kind, count in Counter(each.kind for each in seen.stories).items()
        } | {
            "fallbacks": len(re.findall("(?:backup|rescuer) on", answers)),
            "answers to requests that continue each other": sum(
                "; " in answer for story in seen.stories if story.root for answer in story.answers
            ),
            "approvals": sum(len(story.cards) for story in threads),
            "sign-ins": seen.sign_ins,
            "tokens renewed": len(self.tracker.renewals),
            "calls with a sign-in": len(seen.issues),
            "pull requests": len(seen.pulls),
            "alerts": len(seen.alerts),
            "requests taken back during downtime": sum(bool(each.taken_back_at) for each in seen.stories),
            "writes through a tool": len(seen.writes),
            "runs within the budget": len(seen.paid),
            "firings of schedules": sum(map(len, seen.firings.values())),
            "minutes that count as downtime": len(self._minutes_down() - {time.time() // 60}),
            "requests that the model server completed": sum(each.completed for each in accounts),
            "requests in the ledger": round(sum(each.in_ledger - each.estimated for each in accounts)),
            "runs cut off, by the database": sum(each.cut_off for each in accounts),
        }


class _Progress:
    """Tells work that will end from work that goes on for ever, as schedules and rounds of catch-up do."""

    def __init__(self, calls):
        self._calls, self._looked_at, self._threads_read = calls, len(calls), set()

    def was_made(self):
        new, self._looked_at = self._calls[self._looked_at :], len(self._calls)
        new = [call for call in new if call.args.get("channel") != "CSCHEDULE" and not call.error]
        threads = {call.args["ts"] for call in new if call.method == "conversations.replies"} - self._threads_read
        self._threads_read |= threads
        return bool(threads) or any(call.method == "chat.postMessage" and "username" in call.args for call in new)
