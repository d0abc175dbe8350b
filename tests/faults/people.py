"""The people of the workspace: what they write, and the buttons that they press."""

import asyncio
import contextlib
import re
import time

from bot.fake_slack.records import BOT_ID, Refused
from tests.faults.agents import MARKER, SLOWLY, hand_over_to
from tests.faults.history import Comment, History, Post, Retry
from tests.support.screens import buttons, text_of

OWNER, ASSIGNER, GUEST, OUTSIDER = "UOWNER", "UASSIGNER", "UGUEST", "UOUTSIDER"
COUNTS_DOWN, HURRIES, CONFIRMS, CANCELS, UNASKED = "UCOUNTSDOWN", "UHURRIES", "UCONFIRMS", "UCANCELS", "UUNASKED"
SECOND = "USECOND"
MEMBERS = (OWNER, ASSIGNER, SECOND, COUNTS_DOWN, HURRIES, CONFIRMS, CANCELS, UNASKED)
AUTHORS = {OWNER: 5, COUNTS_DOWN: 4, HURRIES: 3, CONFIRMS: 3, UNASKED: 6, CANCELS: 1, GUEST: 1, OUTSIDER: 1}
PREVIEW_MODES = {CONFIRMS: "confirm", CANCELS: "confirm", UNASKED: "off", SECOND: "off"}
PREVIEW_BUTTONS = {
    HURRIES: "preview_start",
    CONFIRMS: "preview_start",
    CANCELS: "preview_cancel",
    ASSIGNER: "preview_cancel",
}
ACCESS = {
    "reviewer": "workspace",
    "coder": "workspace",
    "planner": "workspace",
    "private": "owner",
    "listed": [CONFIRMS, GUEST],
}
NAMED_AS_OFTEN_AS = (4, 4, 3, 2, 1)
KINDS = {"mention": 34, "several": 10, "plain": 16, "reply": 24, "note": 6, "to a person": 4, "hand-off": 6}
REPLY_CHANCE, SLOW_CHANCE, EDIT_CHANCE = 0.3, 0.04, 0.1
PRESS_AGAIN_SECONDS = 5
CHANNELS_IN_USE = 20  # at a time: talk moves on to new channels, as it does to new issues
SEEN_LATE = "Beckon saw it late"


class People:
    def __init__(self, fake_slack, comment_count, channel_count, chance):
        self._fake_slack, self._comment_count, self._chance = fake_slack, comment_count, chance
        self._workspace = workspace = fake_slack.workspace
        for id in (*MEMBERS, GUEST, OUTSIDER):
            workspace.add_user(id, id[1:].title(), guest=id == GUEST, outsider=id == OUTSIDER)
        self._channels = [workspace.add_channel(f"C{number:04}", f"issue-{number}") for number in range(channel_count)]
        self._watched = list(self._channels)  # where buttons are pressed
        levels = {"workspace": MEMBERS, "owner": ()}
        access = {agent: {OWNER, *(levels[to] if isinstance(to, str) else to)} for agent, to in ACCESS.items()}
        self.history = History(access, never_start={CANCELS})
        self.edits = self.clicks = 0
        self._to_edit = []
        self.late_previews = set()
        self._pressed_at = {}
        self._read = {}

    def add_channel(self, id, name):
        """Adds a channel in which the people write nothing, but press buttons. It is not shared with the outsider."""
        self._watched.append(self._workspace.add_channel(id, name, members=MEMBERS))
        return self._watched[-1]

    async def move_in(self):
        """Chooses preview modes, and assigns every other channel."""
        for person, mode in PREVIEW_MODES.items():
            await self.command(person, self._channels[0], f"/beckon preview {mode}", reply=mode)
        for channel in self._channels[::2]:
            agent = self.history.assignees[channel.id] = self._chance.choice(["reviewer", "coder", "planner"])
            await self.command(ASSIGNER, channel, f"/beckon assign @{agent}")

    async def talk(self, count, seconds):
        """Ends right after the last comment."""
        for _ in range(count):
            await asyncio.sleep(self._chance.uniform(0, 2 * seconds / count))
            if self._to_edit and self._chance.random() < 0.3:
                await self._edit(*self._to_edit.pop(0))
            [kind], [author] = (self._chance.choices([*table], [*table.values()]) for table in (KINDS, AUTHORS))
            await self.say(kind, author, is_slow=self._chance.random() < SLOW_CHANCE)

    async def say(self, kind, author, *, is_slow=False):
        channel, marker = self._channel(), f"M{len(self.history.comments) + 1}"
        names = self._agents({"mention": 1, "several": 3, "note": 1, "hand-off": 1}.get(kind, 0))
        words = [marker, *([SLOWLY] if is_slow else [])]
        words += {"to a person": ["@owner"], "hand-off": [hand_over_to(*self._agents(1))]}.get(kind, [])
        is_reply = kind == "reply" or (kind != "plain" and self._chance.random() < REPLY_CHANCE)
        thread = self._thread(channel) if is_reply else None
        text = ("!note " if kind == "note" else "") + _text(names, words)
        undelivered = frozenset() if thread else self.undelivered(channel)
        message = await self._fake_slack.person(author).say(channel.id, text, thread)
        ts = message["ts"]
        place = channel.id, ts, thread or ts
        comment = Comment(marker, author, *place, [names], kind == "note", kind == "to a person", undelivered)
        self.history.comments.append(comment)
        if kind != "note" and self._chance.random() < EDIT_CHANCE:
            self._to_edit.append((comment, message, words))

    def undelivered(self, channel):
        """Returns the ts of each of the channel's messages whose event the app has not acked."""
        delivery = self._fake_slack.delivery
        events = (*delivery.lost, *delivery.unacked.values())
        return frozenset(event.get("ts") for event in events if event.get("channel") == channel.id)

    async def press_buttons(self):
        """Runs until it is cancelled. A button that is still there after a while is pressed again."""
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(0.5)
                for person, message, actions in self._offers():
                    if time.monotonic() - self._pressed_at.get(message["ts"], 0) > PRESS_AGAIN_SECONDS:
                        self._pressed_at[message["ts"]] = time.monotonic()
                        group.create_task(self._press(person, dict(message), *actions))

    def read_posts(self):
        """Brings the history up to date with what Slack shows."""
        self.history.posts = [_post(message) for message in _app_messages(self._channels)]
        return self.history

    def _channel(self):
        passed = len(self.history.comments) * max(len(self._channels) - CHANNELS_IN_USE + 1, 1) // self._comment_count
        return self._chance.choice(self._channels[passed : passed + CHANNELS_IN_USE])

    def _agents(self, count):
        return tuple(dict.fromkeys(self._chance.choices([*ACCESS], NAMED_AS_OFTEN_AS, k=count)))

    def _thread(self, channel):
        """A recent one, mostly with an answer in it."""
        roots = [ts for ts in channel.timeline if "bot_id" not in channel.messages[ts]][-8:]
        answered = [ts for ts in roots if any("username" in channel.messages[id] for id in channel.replies.get(ts, ()))]
        among = answered if self._chance.random() < 0.8 and answered else roots
        pick = self._chance.random()  # one draw however many there are, so that timing leaves later draws alone
        return among[int(pick * len(among))] if among else None

    async def _edit(self, comment, message, words):
        """Fixes a typo, names one more agent, or names another one instead."""
        [before], other = comment.wordings, self._agents(1)
        names = self._chance.choice([before, tuple(dict.fromkeys(before + other)), other])
        await self._fake_slack.person(comment.author).edit(message, _text(names, [*words, "(edited)"]))
        comment.wordings.append(names)
        self.edits += 1

    async def command(self, person, channel, line, reply=""):
        """Typed again if the app was too busy to take it."""
        for _ in range(10):
            with contextlib.suppress(Refused):
                said = text_of(await self._fake_slack.person(person).command(channel.id, line))
                if reply in said.lower() if reply else not said:
                    return
            await asyncio.sleep(1)
        raise AssertionError(f"{line} was not obeyed")

    def _offers(self):
        """Yields who is to press, where, and what. A message is read again only if its blocks have been replaced."""
        shown = [(None, message) for message in _app_messages(self._watched)]
        for channel in self._watched:
            shown += [(person, each) for person, own in channel.ephemerals.items() for each in own.values()]
        for person, message in shown:
            blocks, actions = self._read.get(message["ts"], ((), None))
            if blocks is not message.get("blocks"):
                actions = self._wanted(person, message) & buttons(message).keys()
                self._read[message["ts"]] = message.get("blocks"), actions
            if actions:
                yield person or OWNER, message, actions

    def _wanted(self, person, message):
        """`person` is the one who sees an ephemeral."""
        if not person:
            return {"run_retry", "chain_continue", "alert_start"}
        if is_late := SEEN_LATE in text_of(message):
            self.late_previews.add(message["ts"])
        return {PREVIEW_BUTTONS.get(person, "preview_start" if is_late else None)}

    async def _press(self, person, message, action):
        if action == "run_retry":
            agent = re.search(r"\*(\w+)\*", text_of(message))[1]
            self.history.retries.add(Retry(message["channel"], message["ts"], agent.lower()))
        with contextlib.suppress(Refused):  # the app is down
            await self._fake_slack.person(person).click(message, action)
            self.clicks += 1


def is_status_line(message):
    return bool(buttons(message).keys() & {"run_stop", "run_retry"})


def _app_messages(channels):
    return [each for channel in channels for each in channel.messages.values() if each.get("bot_id") == BOT_ID]


def _text(names, words):
    return " ".join([*(f"@{name}" for name in names), *words])


def _post(message):
    text, place = text_of(message), (message["channel"], message["ts"], message.get("thread_ts", message["ts"]))
    if "username" in message:
        names = tuple(re.findall(r"@(\w+)", text.partition("\n")[0]))
        return Post(*place, text, message["username"].lower(), MARKER.search(text)[0], names)
    return Post(*place, text, is_status_line=is_status_line(message))
