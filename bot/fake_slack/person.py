"""A person at their Slack client. Whatever Slack would not let them do raises `Refused`.

Messages return at once, before the app has heard of them. Commands, clicks and forms wait for the app's ack and
return its payload; without one in three seconds they raise `Refused("operation_timeout")`.
"""

import uuid
from collections.abc import Mapping
from typing import Any

from bot.fake_slack import composer, elements, views
from bot.fake_slack.interactions import Interactions
from bot.fake_slack.records import Channel, Json, Refused, User, without


class Person:
    def __init__(self, user: User, interactions: Interactions) -> None:
        self.id = user.id
        self.user = user
        self.errors: dict[str, str] = {}  # shown on the open modal, by block id
        self._workspace = interactions.workspace
        self._interactions = interactions
        self._offered: dict[str, Json] = {}

    @property
    def modal(self) -> Json | None:
        stack = self._workspace.modals[self.id]
        return stack[-1] if stack else None

    @property
    def home(self) -> Json | None:
        return self._workspace.homes.get(self.id)

    @property
    def dm(self) -> str:
        """Returns the id of their direct messages with the app."""
        return self._workspace.dm(self.id).id

    def sees(self, channel: str, thread_ts: str | None = None) -> list[Json]:
        return self._workspace.seen_by(self.id, channel, thread_ts)

    async def say(
        self,
        channel: str,
        text: str,
        thread_ts: str | None = None,
        *,
        files: Mapping[str, bytes] | None = None,
        broadcast: bool = False,
    ) -> Json:
        """Types and sends; `files` is content by name. Returns the message or, for a slash command, the ack."""
        if text.startswith("/"):
            if thread_ts:
                raise Refused("not_supported_in_threads", f"{text.split()[0]} is not supported in threads.")
            return await self.command(channel, text)
        if not text.strip() and not files:
            raise Refused("no_text")
        fields = composer.compose(text, self._workspace) | {"client_msg_id": str(uuid.uuid4())}
        if files:
            shared = [self._workspace.share(self._workspace.add_file(*file)) for file in files.items()]
            fields |= {"subtype": "file_share", "files": shared}
        if broadcast and thread_ts:
            fields["subtype"] = "thread_broadcast"
        return await self.post(channel, thread_ts, **fields)

    async def post(self, channel: str, thread_ts: str | None = None, **fields: Any) -> Json:
        """Sends a message of any shape: blocks only, a forward, a subtype."""
        place = self._joined(channel)
        if thread_ts:
            place.message(thread_ts)
        author = {"user": self.id, "team": self.user.team_id}
        if self.user.outsider:
            author |= {"user_team": self.user.team_id, "source_team": self.user.team_id}
        return self._workspace.post(channel, author | fields, thread_ts)

    async def edit(self, message: Json, text: str) -> Json:
        stored = self._stored(message)
        if stored.get("user") != self.id:
            raise Refused("cant_update_message")
        edited = {"edited": {"user": self.id, "ts": self._workspace.new_ts()}}
        return self._workspace.change(stored, composer.compose(text, self._workspace) | edited, remove=["blocks"])

    async def delete(self, message: Json) -> None:
        stored = self._stored(message)
        if stored.get("user") != self.id and not self.user.admin:
            raise Refused("cant_delete_message")
        self._workspace.delete(stored)

    async def unfurl(self, message: Json, url: str = "https://example.com/", title: str = "Example") -> Json:
        """A link preview appears under the message: a change, though nobody edited it."""
        preview = {"id": 1, "from_url": url, "title": title, "title_link": url, "fallback": title}
        return self._workspace.change(self._stored(message), {"attachments": [preview]})

    async def command(self, channel: str, line: str) -> Json:
        """`line` is as typed: "/beckon ask @reviewer is this safe?"."""
        name = line.split()[0]
        return await self._interactions.command(self.user, self._joined(channel), name, line[len(name) :].strip())

    async def shortcut(self, callback_id: str, message: Json) -> Json:
        if message.get("is_ephemeral"):
            raise Refused("no_such_shortcut", "Ephemeral messages have no shortcuts.")
        stored = without(self._stored(message), "channel")
        return await self._interactions.shortcut(self.user, self._joined(message["channel"]), callback_id, stored)

    async def click(self, surface: Json, action_id: str, value: Any = None, *, block_id: str | None = None) -> Json:
        """Uses an element of a message, an ephemeral, a modal or Home, as that dict shows it.

        `value` tells apart buttons that share an action id. For any other element it is what is entered: text, an
        option's value or an id, or a list of all that are chosen. An input tells the app only if it asks to.
        """
        block, element = elements.find(surface, action_id, value, block_id)
        entry = elements.enter(element, value, self._offered, self._workspace)
        state = elements.state_of(surface, (block["block_id"], action_id, entry))
        if surface["type"] != "message":
            surface["state"] = state
            self.errors.pop(block["block_id"], None)
            self._workspace.changed()
        if not elements.dispatches(block, element):
            return {}
        action = entry | {"action_id": action_id, "block_id": block["block_id"], "action_ts": self._workspace.new_ts()}
        return await self._interactions.act(self.user, surface, action, state)

    async def fill(self, action_id: str, value: Any, *, block_id: str | None = None) -> Json:
        """Types or chooses in the open modal. `value` is the field's whole new content."""
        return await self.click(self._open_modal(), action_id, value, block_id=block_id)

    async def options(
        self, surface: Json, action_id: str, query: str = "", *, block_id: str | None = None
    ) -> list[Json]:
        """Searches in an external select. Only options that the app has offered can be chosen."""
        block, element = elements.find(surface, action_id, None, block_id)
        if len(query) < element.get("min_query_length", 3):
            return []
        options = await self._interactions.suggest(self.user, surface, block["block_id"], action_id, query)
        self._offered |= {option["value"]: option for option in options}
        return options

    async def submit(self, **values: Any) -> Json:
        """Fills in `values` by action id, then submits. Slack's own objections come back shaped like the app's."""
        for action_id, value in values.items():
            await self.fill(action_id, value)
        view = self._open_modal()
        if "submit" not in view:
            raise Refused("no_submit_button")
        if objections := elements.objections(view):
            ack = {"response_action": "errors", "errors": objections}
        else:
            ack = await self._interactions.send(self.user, "view_submission", view=dict(view), response_urls=[])
        self.errors = views.after_submission(self._workspace, self.id, view, ack)
        self._workspace.changed()
        return ack

    async def close(self) -> None:
        view, stack = self._open_modal(), self._workspace.modals[self.id]
        del stack[0 if view["clear_on_close"] else -1 :]
        self.errors = {}
        self._workspace.changed()
        if view["notify_on_close"]:
            await self._interactions.send(self.user, "view_closed", view=view, is_cleared=view["clear_on_close"])

    async def open_home(self, tab: str = "home") -> None:
        """`home` holds the view once the app has published it."""
        event: Json = {"type": "app_home_opened", "user": self.id, "channel": self.dm, "tab": tab}
        if self.home and tab == "home":
            event["view"] = dict(self.home)
        self._workspace.emit("app_home_opened", event | {"event_ts": self._workspace.new_ts()})

    async def reload(self) -> None:
        """Ephemerals and open modals do not survive it."""
        for channel in self._workspace.channels.values():
            channel.ephemerals.pop(self.id, None)
        self._workspace.modals[self.id].clear()
        self.errors = {}
        self._workspace.changed()

    def _joined(self, channel_id: str) -> Channel:
        channel = self._workspace.channel(channel_id)
        if self.user.deleted:
            raise Refused("account_inactive")
        if self.id not in channel.members:
            raise Refused("not_in_channel")
        if channel.archived:
            raise Refused("is_archived")
        return channel

    def _stored(self, message: Json) -> Json:
        return self._joined(message["channel"]).message(message["ts"])

    def _open_modal(self) -> Json:
        if self.modal is None:
            raise Refused("no_open_modal")
        return self.modal
