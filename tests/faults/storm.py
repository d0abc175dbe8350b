"""The faults of a trial: rounds of traffic, each of which ends in a kill."""

import asyncio
import random
import time

from bot.fake_slack.faults import Chances
from tests.faults import databases
from tests.faults.people import OWNER
from tests.faults.replicas import until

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
OUTAGE_SECONDS = 12  # longer than a worker's shortened lease
STORIES_PER_ROUND = 4
AIM_SECONDS = 4  # how long a kill waits for the moment that it is aimed at
FIRST_AIM_SECONDS = 20  # a short trial has only one try at each
BACKLOG = 150  # posts and runs; about three rounds' worth
CATCHING_UP_SECONDS = 60


class Storm:
    """`stories` is None in a trial without them. `reload` changes the file, and has the processes read it."""

    def __init__(self, plan, fake_slack, database, replicas, people, stories, reload):
        self._plan, self._fake_slack, self._database, self._replicas = plan, fake_slack, database, replicas
        self._people, self._stories, self._reload = people, stories, reload
        self._chance = random.Random(f"faults {plan.seed}")
        self.socket_faults = self.pauses = 0

    async def run(self):
        plan, delivery = self._plan, self._fake_slack.delivery
        self._fake_slack.faults.chances = Chances(**CHANCES, drop_event=DROP_EVENT_CHANCE * plan.catch_up)
        # Without catch-up, Slack has to do its part: it keeps every event, and sends it until it is acked.
        delivery.keep_while_disconnected = not plan.catch_up
        delivery.retry_delays = (0, 5, 20) if plan.catch_up else (2,) * 1000
        await self._people.say("mention", OWNER, is_slow=True)
        for number in range(plan.kills):
            await self._round(number, self._comments_left() // (plan.kills + 1 - number))
        await self._restart(self._comments_left() // 4)
        await self._people.talk(self._comments_left(), 3)

    def _comments_left(self):
        return self._plan.comments - len(self._people.history.comments)

    async def _round(self, number, comments):
        await self._restart(comments // 4)
        comments -= comments // 4
        await self._let_the_bot_catch_up()
        seconds = self._chance.uniform(2, 8) * (4 if self._plan.default_timers else 1)
        if self._stories:
            await self._tell_stories(number, seconds)
        if number == self._plan.kills // 2:
            return await self._kill_in_an_outage(comments)
        await self._people.talk(comments // 2, seconds / 2)
        if number % 3 == 2:
            await self._break_the_socket(number)
        await self._people.talk(comments - comments // 2, seconds / 2)
        if not number:  # the first kill leaves a status line behind
            await until(lambda: any(post.is_status_line for post in self._people.read_posts().posts), 20)
        return await self._kill(number)

    async def _restart(self, comments):
        """People go on writing while the process is gone, and while it starts."""
        await self._people.talk(comments // 2, self._chance.uniform(0, 2))
        await asyncio.gather(self._replicas.fill(), self._people.talk(comments - comments // 2, 0.5))

    async def _let_the_bot_catch_up(self):
        """A process lives for seconds. On a slow computer it gets less done than it is given, and never recovers."""

        def is_behind(by):
            return databases.backlog(self._database.url) > by

        if is_behind(BACKLOG):
            self.pauses += 1
            await until(lambda: not is_behind(BACKLOG // 3), CATCHING_UP_SECONDS, every=0.5)

    async def _tell_stories(self, number, seconds):
        self._stories.begin(STORIES_PER_ROUND if number else len(self._stories.kinds), seconds)
        self._stories.age_sign_ins(is_revoked=number % 10 == 2)
        if number % 40 == 0:
            await self._stories.ask_for_a_post_that_always_fails()
        if number % 3 == 1:
            self._reload()

    async def _break_the_socket(self, number):
        sockets = self._fake_slack.sockets
        self.socket_faults += 1
        if number % 12 == 11:
            sockets.go_silent()
        else:
            await self._chance.choice([sockets.close, sockets.disconnect])()

    async def _kill(self, number):
        stories, replicas, next_minute = self._stories, self._replicas, -time.time() % 60
        aim_seconds = FIRST_AIM_SECONDS if number < 3 else AIM_SECONDS
        if stories and number % 16 == 0:
            await stories.change_during_downtime(replicas.kill_all, aim_seconds)
            await asyncio.sleep(2)  # shortened countdowns run out
        elif stories and number % 8 == 2:
            await stories.wait_for_a_write(aim_seconds)
            replicas.kill(self._chance.choice(replicas.running))
        elif stories and next_minute < 6:
            await self._kill_in_a_post(next_minute + 2, "CSCHEDULE")
        elif number % 4 == 0:
            await self._kill_in_a_post(AIM_SECONDS)
        else:
            await asyncio.sleep(self._chance.uniform(0, 0.02))  # the last comment is on its way in
            replicas.kill(self._chance.choice(replicas.running))

    async def _kill_in_an_outage(self, comments):
        await self._people.talk(comments // 3, 4)
        async with self._database.outage():
            await self._people.talk(comments - comments // 3, OUTAGE_SECONDS)
            self._replicas.kill(self._chance.choice(self._replicas.running))

    async def _kill_in_a_post(self, seconds, channel=None):
        """Slack has taken a post, and the deliverer never hears of it. If none comes in time, it is killed anyway."""
        replicas, victim = self._replicas, self._replicas.deliverer

        def strike():
            call = self._fake_slack.calls[-1]
            is_posting = call.method == "chat.postMessage" and not call.response
            if is_posting and channel in (None, call.args["channel"]) and victim in replicas.running:
                replicas.kill(victim)

        unsubscribe = self._fake_slack.workspace.subscribe(strike)
        if not await until(lambda: victim not in replicas.running, seconds):
            replicas.kill(victim)
        unsubscribe()
