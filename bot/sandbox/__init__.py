"""A local stand-in for Slack. It speaks Slack's wire protocol to the unmodified app, and is as strict."""

from bot.sandbox.person import Person
from bot.sandbox.records import Refused
from bot.sandbox.server import Sandbox
from bot.sandbox.workspace import Workspace

__all__ = ["Person", "Refused", "Sandbox", "Workspace"]
