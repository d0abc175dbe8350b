"""These are the built-in tools as agents see them. Each class is a tool's arguments, and its docstring describes it."""

import inspect
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from core.runtimes.toolbox import ToolSpec


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    server: ClassVar[str]  # the name that an agent lists to get it
    name: ClassVar[str]
    is_read_only: ClassVar[bool] = True

    @classmethod
    def spec(cls) -> ToolSpec:
        schema = {key: value for key, value in cls.model_json_schema().items() if key not in ("title", "description")}
        return ToolSpec(cls.name, inspect.cleandoc(cls.__doc__ or ""), schema, cls.is_read_only)


class ReadThread(Arguments):
    """Reads a Slack thread, given a link to any message in it."""

    server, name = "slack", "slack_read_thread"
    link: str


class ReadChannel(Arguments):
    """Reads what was said in a Slack channel since a time, with the replies."""

    server, name = "slack", "slack_read_channel"
    channel: str = Field("", description="The channel's name or id. Leave it out for the channel that you are in.")
    since: str = Field("1d", description='How long ago, like "2h" or "7d", or a date or time in ISO 8601.')


class Search(Arguments):
    """Finds Slack messages that hold all of some words, newest first."""

    server, name = "slack", "slack_search"
    query: str
    channel: str = Field("", description="A channel's name or id. Leave it out to search all that you may read.")


class Fetch(Arguments):
    """Fetches a web page and returns its text."""

    server, name = "web", "web_fetch"
    url: str = Field(max_length=4000)


class Later(Arguments):
    """Starts you again in this thread at a later time, with a note from yourself. Call it once, then answer."""

    server, name, is_read_only = "later", "later", False
    when: str = Field(description='Like "30m", "1h", "tomorrow 9:00" or "monday 8:30", in the requester\'s time zone.')
    text: str = Field(description="What you are to do then.")


BY_NAME: dict[str, type[Arguments]] = {each.name: each for each in Arguments.__subclasses__()}
