"""What is done to channels and accounts, each with the events that Slack sends for it."""

from typing import Any

from bot.fake_slack.composer import escape
from bot.fake_slack.records import BOT_USER_ID, TEAM_ID, Channel, Json
from bot.fake_slack.workspace import Workspace


class Admin:
    """`by` is the member who does it: by default the channel's first, an admin if it has one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def invite(self, channel_id: str, user: str = BOT_USER_ID, *, by: str | None = None) -> None:
        """Adds a person or, by default, the app."""
        channel = self._workspace.channel(channel_id)
        inviter = self._actor(channel, by)
        channel.members.add(self._workspace.user(user).id)
        if BOT_USER_ID in channel.members:
            kind = "G" if channel.private else "C"
            self._emit(
                "member_joined_channel", user=user, channel=channel.id, channel_type=kind, team=TEAM_ID, inviter=inviter
            )
        self._notice(channel, user, "channel_join", f"<@{user}> has joined the channel", inviter=inviter)

    async def remove(self, channel_id: str, user: str = BOT_USER_ID, *, by: str | None = None) -> None:
        """Removes a person or, by default, the app."""
        channel = self._workspace.channel(channel_id)
        channel.members.remove(user)
        if user == BOT_USER_ID:
            self._emit(f"{channel.kind}_left", channel=channel.id, actor_id=self._actor(channel, by))
        self._notice(channel, user, "channel_leave", f"<@{user}> has left the channel")

    async def rename(self, channel_id: str, name: str, *, by: str | None = None) -> None:
        channel = self._workspace.channel(channel_id)
        old, channel.name = channel.name, name
        self._lifecycle(channel, "rename", channel={"id": channel.id, "name": name, "created": 0})
        text = escape(f'renamed the channel from "{old}" to "{name}"')
        self._notice(channel, by, "channel_name", text, old_name=old, name=name)

    async def set_topic(self, channel_id: str, topic: str, *, by: str | None = None) -> None:
        channel = self._workspace.channel(channel_id)
        channel.topic = escape(topic)
        self._notice(channel, by, "channel_topic", f"set the channel topic: {channel.topic}", topic=channel.topic)

    async def set_purpose(self, channel_id: str, purpose: str, *, by: str | None = None) -> None:
        channel = self._workspace.channel(channel_id)
        channel.purpose = escape(purpose)
        text = f"set the channel description: {channel.purpose}"
        self._notice(channel, by, "channel_purpose", text, purpose=channel.purpose)

    async def archive(self, channel_id: str, *, by: str | None = None) -> None:
        channel = self._workspace.channel(channel_id)
        self._notice(channel, by, "channel_archive", "archived the channel")
        channel.archived = True
        self._lifecycle(channel, "archive", channel=channel.id, user=self._actor(channel, by))

    async def unarchive(self, channel_id: str, *, by: str | None = None) -> None:
        channel = self._workspace.channel(channel_id)
        channel.archived = False
        self._lifecycle(channel, "unarchive", channel=channel.id, user=self._actor(channel, by))
        self._notice(channel, by, "channel_unarchive", "un-archived the channel")

    async def delete_channel(self, channel_id: str) -> None:
        self._lifecycle(self._workspace.channels.pop(channel_id), "deleted", channel=channel_id)

    async def change_channel_id(self, old: str, new: str) -> None:
        channel = self._workspace.channels[new] = self._workspace.channels.pop(old)
        channel.id = new
        for messages in (channel.messages, *channel.ephemerals.values()):
            for message in messages.values():
                message["channel"] = new
        self._emit("channel_id_changed", old_channel_id=old, new_channel_id=new)

    async def change_user(self, id: str, **changes: Any) -> None:
        """Sets any of name, admin, guest and deleted."""
        user = self._workspace.user(id)
        for name, value in changes.items():
            setattr(user, name, value)
        self._emit("user_change", user=user.json())

    async def deactivate(self, id: str) -> None:
        await self.change_user(id, deleted=True)

    async def post_as_other_app(self, channel_id: str, thread_ts: str | None = None, **fields: Any) -> Json:
        author = {"subtype": "bot_message", "bot_id": "B0OTHER", "app_id": "A0OTHER", "username": "Alerts"}
        return self._workspace.post(channel_id, author | fields, thread_ts)

    def _actor(self, channel: Channel, by: str | None) -> str:
        people = channel.members - {BOT_USER_ID}
        return by or min(people, key=lambda id: (not self._workspace.user(id).admin, id), default="USLACKBOT")

    def _notice(self, channel: Channel, by: str | None, subtype: str, text: str, **fields: str) -> None:
        self._workspace.post(channel.id, {"subtype": subtype, "user": self._actor(channel, by), "text": text, **fields})

    def _lifecycle(self, place: Channel, change: str, **fields: Any) -> None:
        if not place.private or BOT_USER_ID in place.members:
            self._emit(f"{place.kind}_{change}", **fields)
        self._workspace.changed()

    def _emit(self, type: str, **fields: Any) -> None:
        self._workspace.emit(type, {"type": type, "event_ts": self._workspace.new_ts(), **fields})
        self._workspace.changed()
