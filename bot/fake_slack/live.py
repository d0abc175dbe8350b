"""Serves Slack's two ways to show work under way: a thread's status, and a message that is streamed."""

from collections.abc import Callable

from bot.fake_slack import chat
from bot.fake_slack.records import Json, Refused, Stream, ThreadStatus
from bot.fake_slack.workspace import Workspace

STATUS_SECONDS = 120
STREAM_SECONDS = 300
MAX_LOADING_MESSAGES = 10


class Live:
    def __init__(self, workspace: Workspace, author: Callable[[Json], Json]) -> None:
        self._workspace = workspace
        self._author = author

    def set_status(self, args: Json) -> Json:
        """A thread has one status, so a second replaces the first. An empty one clears it."""
        channel = chat.visible(self._workspace, args["channel_id"])
        if self._workspace.settings.thread_status_is_retired:
            raise Refused("method_deprecated")
        if args["thread_ts"] not in channel.messages:
            raise Refused("invalid_thread_ts")
        if len(args.get("loading_messages", ())) > MAX_LOADING_MESSAGES:
            raise Refused("invalid_arguments", f"loading_messages holds at most {MAX_LOADING_MESSAGES}")
        author, until = self._author(args), self._workspace.now() + STATUS_SECONDS
        channel.statuses[args["thread_ts"]] = ThreadStatus(args["status"], author.get("username"), until)
        self._workspace.changed()
        return {}

    def start_stream(self, args: Json) -> Json:
        channel = chat.joined(self._workspace, args["channel"])
        for name in () if channel.dm_with else ("recipient_user_id", "recipient_team_id"):
            if name not in args:
                raise Refused(f"missing_{name}")
        fields = self._author(args) | {"streaming_state": "in_progress"}
        ts = self._workspace.post(channel.id, fields, args.get("thread_ts"))["ts"]
        recipient = channel.dm_with or args["recipient_user_id"]
        channel.streams[ts] = Stream(recipient, self._workspace.now() + STREAM_SECONDS)
        return self.append_stream(args | {"ts": ts})

    def append_stream(self, args: Json) -> Json:
        channel = chat.joined(self._workspace, args["channel"])
        stream = channel.streams.get(channel.message(args["ts"])["ts"])
        if not stream or stream.until <= self._workspace.now():
            raise Refused("message_not_in_streaming_state")
        stream.text += args.get("markdown_text", "")
        self._workspace.changed()
        return {"channel": channel.id, "ts": args["ts"]}

    def stop_stream(self, args: Json) -> Json:
        """Only now does everyone see the text, and only now is metadata taken."""
        reply, channel = self.append_stream(args), self._workspace.channel(args["channel"])
        text = channel.streams[args["ts"]].text
        blocks = ([{"type": "markdown", "text": text}] if text else []) + args.get("blocks", [])
        fields = chat.content({"text": text, "blocks": blocks}, self._workspace) | chat.metadata(args)
        del channel.streams[args["ts"]]
        self._workspace.change(channel.message(args["ts"]), fields | {"streaming_state": "completed"})
        return reply
