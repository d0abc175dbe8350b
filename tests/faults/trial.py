"""One trial: rounds of traffic that each end in a kill, then calm until the bot has nothing left to do.

The seed decides what is said and which faults are drawn. Processes keep their own time, so no two trials are alike.
"""

import asyncio
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass

from bot.fake_slack import FakeSlack
from bot.fake_slack.faults import Chances
from tests.faults import agents, checker, databases
from tests.faults.people import ACCESS, OWNER, People
from tests.faults.replicas import BECKON, Replicas, configure, until
from tests.support.model_server import ScriptedModel

WORKSPACE = {
    "preview_seconds": 2,
    "lease_seconds": 10,
    "catch_up_seconds": 10,
    "fallback_seconds": 0,
    "runs_per_minute": 0,
}
CHANCES = {
    "rate_limit": 0.02,
    "server_error": 0.02,
    "drop_before": 0.01,
    "drop_after": 0.02,
    "delay": 0.02,
    "echo_first": 0.1,
    "repeat_event": 0.1,
    "reorder_event": 0.1,
    "drop_echo": 0.3,
}
DROP_EVENT_CHANCE = 0.05
COMMENTS_PER_CHANNEL = 40
OUTAGE_SECONDS = 12  # longer than a worker's lease
QUIET_SECONDS = 12  # a round of catch-up, in which something could still happen a second time
WRITES = ("chat.postMessage", "chat.delete")


@dataclass(frozen=True)
class Plan:
    database: str
    comments: int = 2000
    kills: int = 50
    seed: int = 1
    catch_up: bool = True
    ack_first: bool = False
    patience: float = 120  # seconds in which nothing happens, before what is missing counts as lost

    @property
    def command(self):
        launcher = (sys.executable, "-m", "tests.faults.launcher")
        return (*launcher, "--ack-first") if self.ack_first else BECKON if self.catch_up else launcher


@dataclass(frozen=True)
class Outcome:
    figures: dict[str, int]
    findings: dict[str, list[str]]

    @property
    def faults(self):
        return {kind: found for kind, found in self.findings.items() if found}


async def run(plan, folder):
    """`folder` gets the configuration, the logs and the SQLite file."""
    with databases.database(plan.database, folder) as database:
        async with FakeSlack(seed=plan.seed) as sandbox, ScriptedModel() as model:
            configure(folder, model, WORKSPACE, {name: {"owner": OWNER, "access": to} for name, to in ACCESS.items()})
            with Replicas(database.replicas, folder, sandbox, database.url, plan.command) as replicas:
                return await _Trial(plan, database, sandbox, model, replicas).run()


class _Trial:
    def __init__(self, plan, database, sandbox, model, replicas):
        self.plan, self.database, self.sandbox, self.model, self.replicas = plan, database, sandbox, model, replicas
        self.chance = random.Random(f"faults {plan.seed}")
        self.channels = max(plan.comments // COMMENTS_PER_CHANNEL, 4)
        self.people = People(sandbox, self.channels, random.Random(f"people {plan.seed}"))
        self.history = self.people.history
        self.socket_faults = 0

    async def run(self):
        began = time.monotonic()
        await self.replicas.fill()
        await self.people.move_in()
        async with asyncio.TaskGroup() as group:
            answering = agents.answer_calls(self.model, self.history, random.Random(f"model {self.plan.seed}"))
            background = [group.create_task(each) for each in (answering, self.people.press_buttons())]
            await self._storm()
            findings = await self._calm()
            for task in background:
                task.cancel()
        return Outcome(self._figures() | {"seconds": round(time.monotonic() - began)}, findings)

    async def _storm(self):
        plan, delivery = self.plan, self.sandbox.delivery
        self.sandbox.faults.chances = Chances(**CHANCES, drop_event=DROP_EVENT_CHANCE * plan.catch_up)
        # Without catch-up, Slack has to do its part: it keeps every event, and sends it until it is acked.
        delivery.keep_while_disconnected = not plan.catch_up
        delivery.retry_delays = (0, 5, 20) if plan.catch_up else (2,) * 1000
        await self.people.say("mention", OWNER, is_slow=True)
        for number in range(plan.kills):
            share = (plan.comments - len(self.history.comments)) // (plan.kills + 1 - number)
            await self._restart(share // 4)
            if number == plan.kills // 2:
                await self._kill_in_an_outage(share - share // 4)
                continue
            await self._talk(share - share // 4, number)
            if not number:  # the first kill leaves a status line behind
                await until(lambda: any(post.is_status_line for post in self.people.read_posts().posts), 20)
            if number % 4 == 0:
                await self._kill_in_a_post()
            else:
                await asyncio.sleep(self.chance.uniform(0, 0.02))  # the last comment is on its way in
                self.replicas.kill(self.chance.choice(self.replicas.running))
        await self._restart((plan.comments - len(self.history.comments)) // 4)
        await self.people.talk(plan.comments - len(self.history.comments), 5)

    async def _restart(self, comments):
        await asyncio.gather(self.replicas.fill(), self.people.talk(comments, 2))

    async def _talk(self, comments, number):
        seconds, sockets = self.chance.uniform(3, 14), self.sandbox.sockets
        await self.people.talk(comments // 2, seconds / 2)
        if number % 12 == 11:
            sockets.go_silent()
        elif number % 3 == 2:
            await self.chance.choice([sockets.close, sockets.disconnect])()
        self.socket_faults += number % 3 == 2
        await self.people.talk(comments - comments // 2, seconds / 2)

    async def _kill_in_an_outage(self, comments):
        await self.people.talk(comments // 3, 4)
        async with self.database.outage():
            await self.people.talk(comments - comments // 3, OUTAGE_SECONDS)
            self.replicas.kill(self.chance.choice(self.replicas.running))

    async def _kill_in_a_post(self):
        """Slack has taken a post, and the deliverer never hears of it. If none comes soon, it is killed anyway."""
        calls, victim = self.sandbox.calls, self.replicas.deliverer

        def strike():
            if calls[-1].method == "chat.postMessage" and not calls[-1].response and victim in self.replicas.running:
                self.replicas.kill(victim)

        unsubscribe = self.sandbox.workspace.subscribe(strike)
        if not await until(lambda: victim not in self.replicas.running, 4):
            self.replicas.kill(victim)
        unsubscribe()

    async def _calm(self):
        self.sandbox.faults.clear()
        progress, since = None, time.monotonic()
        while True:
            await asyncio.sleep(1)
            assert self.replicas.are_up()
            findings = checker.check(self.people.read_posts())
            now = len(self.history.calls), sum(call.method in WRITES for call in self.sandbox.calls)
            if now != progress:
                progress, since = now, time.monotonic()
            is_waiting = self.sandbox.delivery.retrying or any(findings[kind] for kind in checker.MAY_YET_MEND)
            if time.monotonic() - since > (self.plan.patience if is_waiting else QUIET_SECONDS):
                return findings

    def _figures(self):
        history, calls = self.history, self.sandbox.calls
        errors = Counter(call.error for call in calls)
        answered = {post.marker for post in history.posts if post.agent}
        lines = [call for call in calls if call.method == "chat.postMessage" and call.response]
        logs = [replica.log for replica in self.replicas.killed + self.replicas.running]
        return {
            "replicas": self.database.replicas,
            "channels": self.channels,
            "comments": len(history.comments),
            "edits": self.people.edits,
            "clicks": self.people.clicks,
            "kills": len(self.replicas.killed),
            "database outages": min(self.plan.kills, 1),
            "socket faults": self.socket_faults,
            "events never delivered": len(self.sandbox.delivery.lost) + len(self.sandbox.delivery.unacked),
            "Web API calls": len(calls),
            "429s": errors["ratelimited"],
            "5xx": errors["http_503"],
            "dropped connections": errors["dropped"],
            "triggers served": len({(marker, call.agent) for call in history.calls for marker in call.requests}),
            "hand-offs": len({marker for call in history.calls for marker in call.requests} & answered),
            "model calls": len(history.calls),
            "answers": len(answered),
            "runs cut off or failed": len(history.calls) - len(answered),
            "status lines": sum("run_stop" in str(call.args) for call in lines),
            "failures retried by a person": len(history.retries),
            "tracebacks in the logs": sum(log.count("Traceback (most recent call last)") for log in logs),
        }
