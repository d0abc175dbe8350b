"""The real bot on the stand-in, with a scripted model and a clock that moves only when told to.

Whatever a test does through `Company`, `Channel` or `Thread` returns once the bot has finished reacting to it.
"""

import asyncio
import copy
import time
from contextlib import AsyncExitStack

from slack_bolt.listener.asyncio_runner import _running_listener_tasks

from bot.app import Beckon
from bot.fake_slack import FakeSlack
from bot.settings import Settings
from core.comments import rereading
from core.config import Config
from core.domain.records import Comment, Issue, OutboxEntry, Run
from core.domain.states import RunState
from core.runs import queue
from core.store import queries
from core.tools.records import Approval, ApprovalState
from tests.support.contract import check_calls
from tests.support.model_server import ScriptedModel
from tests.support.screens import buttons, text_of

ADA, BOB, ADMIN, GUEST, OUTSIDER = "UADA", "UBOB", "UADMIN", "UGUEST", "UOUTSIDER"
AGENTS = {
    "reviewer": {"name": "Reviewer", "icon": ":mag:", "instructions": "Review for correctness first."},
    "coder": {"name": "Coder", "description": "Writes code"},
    "planner": {"name": "Planner"},
    "private": {"name": "Private", "access": "owner"},
    "sleepy": {"name": "Sleepy", "runtime": "laptop"},
}
CONFIG = {
    "workspace": {},
    "runtimes": {"local": {"kind": "model", "model": "scripted"}, "laptop": {"kind": "remote", "owner": ADA}},
    "agents": {name: {"runtime": "local", "owner": ADA, "access": "workspace"} | each for name, each in AGENTS.items()},
    "teams": {
        "delivery": {"leader": "planner", "members": {"coder": "implements", BOB: "approves"}, "instructions": "Ship."}
    },
}


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Company:
    """Ada owns every agent. Bob is her colleague; there is an admin, a guest and someone from another company."""

    def __init__(self, database_url):
        self.clock = Clock()
        self.fake_slack = FakeSlack(self.clock)
        self.fake_slack.delivery.ack_timeout = 15  # a busy machine must fail no test; the benchmarks time the acks
        self.model = ScriptedModel()
        self.config = copy.deepcopy(CONFIG)
        self.environ = {"BECKON_DATABASE_URL": database_url}
        self.beckon = None
        workspace = self.fake_slack.workspace
        workspace.add_user(ADA, "Ada")
        workspace.add_user(BOB, "Bob")
        workspace.add_user(ADMIN, "Root", admin=True)
        workspace.add_user(GUEST, "Guest", guest=True)
        workspace.add_user(OUTSIDER, "Outsider", outsider=True)
        self.ada, self.bob, self.admin, self.guest = map(self.fake_slack.person, (ADA, BOB, ADMIN, GUEST))
        self._outsider = self.fake_slack.person(OUTSIDER)
        self.channel = self.add_channel("CSHOP", "shop")

    @property
    def outsider(self):
        """Someone of another organisation. Once a test asks for them, #shop is shared with it."""
        self.fake_slack.workspace.channels["CSHOP"].members.add(OUTSIDER)
        return self._outsider

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.fake_slack)
            await stack.enter_async_context(self.model)
            self.config["runtimes"]["local"]["base_url"] = self.model.base_url
            self.environ |= {
                "SLACK_API_URL": self.fake_slack.api_url,
                "SLACK_BOT_TOKEN": self.fake_slack.bot_token,
                "SLACK_APP_TOKEN": self.fake_slack.app_token,
            }
            stack.push_async_callback(self.stop)
            await self.start()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()
        check_calls(self.fake_slack.calls)

    def add_channel(self, id, name, **options):
        options.setdefault("members", set(self.fake_slack.workspace.users) - {OUTSIDER})
        self.fake_slack.workspace.add_channel(id, name, **options)
        return Channel(self, id)

    async def start(self):
        self.beckon = await Beckon(Settings(self.environ), Config.model_validate(self.config), self.clock).__aenter__()
        await self.settle()
        await self.wait(0)  # deadlines wait until their threads have been read again

    async def stop(self):
        """As abruptly as a crash."""
        if self.beckon:
            beckon, self.beckon = self.beckon, None
            await beckon.__aexit__()

    async def restart(self, **changes):
        """With changes to beckon.toml, such as `workspace={"preview": "off"}`. A None removes a key."""
        await self.stop()
        _merge(self.config, changes)
        await self.start()

    async def reload(self, **changes):
        """Like `restart`, but the bot keeps running."""
        _merge(self.config, changes)
        await self.beckon.reload(Config.model_validate(self.config), self.environ)
        await self.settle()

    async def wait(self, seconds):
        self.clock.now += seconds
        if self.beckon:
            await self.beckon.timers.fire()
        await self.settle()

    async def change_user(self, member_id, **changes):
        await self.fake_slack.admin.change_user(member_id, **changes)
        await self.settle()

    async def click(self, message, action_id, value=None, *, by=None):
        await (by or self.ada).click(message, action_id, value)
        await self.settle()

    def stored(self, kind, **equal):
        return self.beckon.store.call(lambda tx: tx.all(kind, **equal))

    def calls(self, handle=None):
        """All that the model was asked: for one agent, or for any."""
        return [call for call in self.model.calls if not handle or handle_of(call) == handle]

    def running(self):
        return sorted(handle_of(call) for call in self.model.calls if not call.ended.is_set())

    def call(self, handle):
        """The agent's run that is under way."""
        [call] = [call for call in self.calls(handle) if not call.ended.is_set()]
        return call

    async def answer(self, handle, text="Done."):
        await self.call(handle).finish(text)
        await self.settle()

    async def fail(self, handle, status=400, message="It broke"):
        await self.call(handle).fail(status, message)
        await self.settle()

    def direct(self, person=None):
        """The person's DM with the app."""
        return Channel(self, (person or self.ada).dm)

    async def settle(self):
        quiet = 0
        async with asyncio.timeout(60):
            while quiet < 2:
                await asyncio.sleep(0.002)
                quiet = quiet + 1 if await self._is_quiet() else 0

    async def until(self, condition, seconds=30):
        """For what happens by the real clock, such as a heartbeat."""
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "it did not happen"
            await asyncio.sleep(0.01)
        return found

    async def _is_quiet(self):
        if not self.beckon:
            return self.fake_slack.is_settled
        if not self._loops_rest():
            return False
        has_work, running = await self.beckon.store.run(self._work)
        return self._loops_rest() and not has_work and len(self.running()) in running

    def _loops_rest(self):
        if _running_listener_tasks or self.beckon.store.is_busy():  # a listener goes on after its ack
            return False
        return self.fake_slack.is_settled and self.beckon.deliverer.is_idle and self.beckon.catch_up.is_idle

    def _work(self, tx):
        runs = {run.id for run in tx.all(Run, state=RunState.RUNNING, runtime="local")}
        asking = tx.all(Approval, state=ApprovalState.OPEN)
        not_asking = {id for id in runs if not tx.get(Run, id).waits_for}
        running = range(len(not_asking), len(runs) + 1)  # how many model calls may be under way
        has_room = len(not_asking) < self.config["runtimes"].get("local", {}).get("max_runs", 20)
        startable = has_room and queue.startable(tx, "local", 1)
        waiting = tx.all(OutboxEntry) or tx.select(Comment, queries.ALL_PENDING) or tx.all(Issue, is_known=False)
        is_unplaced = any(not approval.is_placed for approval in asking)
        return bool(waiting or startable or is_unplaced or rereading.next_to_read(tx)), running


class Channel:
    """The top level of a channel. People act as Ada, and see as Ada, unless `by` says otherwise."""

    ts = None

    def __init__(self, company, id):
        self.company, self.id = company, id

    async def say(self, text, *, by=None, **options):
        """Returns the message's thread, with the message as its `last`."""
        self.company.clock.now += 0.001
        message = await (by or self.company.ada).say(self.id, text, self.ts, **options)
        await self.company.settle()
        thread = self if self.ts else Thread(self, message)
        thread.last = message
        return thread

    async def ask(self, text, *, by=None, **options):
        """Says it, and presses Start."""
        thread = await self.say(text, by=by, **options)
        await self.click("preview_start", by=by)
        return thread

    async def command(self, line, *, by=None):
        """Returns the text of the private reply, if there is one."""
        self.company.clock.now += 0.001
        ack = await (by or self.company.ada).command(self.id, line)
        await self.company.settle()
        return text_of(ack)

    async def edit(self, message, text, *, by=None):
        self.company.clock.now += 0.001
        await (by or self.company.ada).edit(message, text)
        await self.company.settle()

    async def delete(self, message, *, by=None):
        await (by or self.company.ada).delete(message)
        await self.company.settle()

    async def click(self, action_id, *, by=None):
        """On the newest message here that has such a button."""
        messages = [message for message in self.seen(by=by) if action_id in buttons(message)]
        assert messages, f"No button {action_id} among {[text_of(message) for message in self.seen(by=by)]}"
        await self.company.click(messages[-1], action_id, by=by)

    def seen(self, *, by=None):
        return (by or self.company.ada).sees(self.id, self.ts)

    def private(self, *, by=None):
        """The texts of the ephemerals here, oldest first."""
        return [text_of(each) for each in self.seen(by=by) if each.get("is_ephemeral")]

    def notices(self):
        """The texts of what the app has posted here under its own name: notices, status lines and drafts."""
        posts = [each for each in self.seen() if each.get("bot_id") == "B0BECKON" and not each.get("is_ephemeral")]
        return [text_of(each) for each in posts if "username" not in each]

    def answers(self):
        """Each as (agent's name, text)."""
        return [
            (each["username"], text_of(each))
            for each in self.seen()
            if each.get("bot_id") == "B0BECKON" and "username" in each
        ]


class Thread(Channel):
    def __init__(self, channel, root):
        super().__init__(channel.company, channel.id)
        self.root = self.last = root
        self.ts = root["ts"]


def handle_of(call):
    return call.system.partition("(@")[2].partition(")")[0]


def _merge(table, changes):
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, dict) and key in table:
            _merge(table[key], value)
        else:
            table[key] = value
