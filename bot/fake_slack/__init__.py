"""A local stand-in for Slack. It speaks Slack's wire protocol to the unmodified app, and is as strict."""

from bot.fake_slack.person import Person
from bot.fake_slack.records import Refused
from bot.fake_slack.server import FakeSlack
from bot.fake_slack.workspace import Workspace

__all__ = ["FakeSlack", "Person", "Refused", "Workspace"]
