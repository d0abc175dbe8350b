"""Reads a preview's rows as a person would."""

import re

from tests.support.screens import text_of

_ROW = re.compile(r"`@([^`]+)`\n(.+ · .+)")


def rows(message):
    """What each row says, by handle."""
    return dict(_ROW.findall(text_of(message)))


def ephemerals(place, by=None):
    return [each for each in place.seen(by=by) if each.get("is_ephemeral")]


def preview(place, by=None):
    """The rows of the newest ephemeral there."""
    return rows(ephemerals(place, by)[-1])


async def answered(company, channel, handle="reviewer"):
    """A thread whose last comment is this agent's answer."""
    thread = await channel.ask(f"@{handle} have a look")
    await company.answer(handle)
    return thread


async def assign(channel, handle):
    await channel.command(f"/beckon assign @{handle}")
    await channel.click("preview_cancel")
