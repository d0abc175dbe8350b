"""This presenter reads a person's Home tab."""

from bot.presenters import automations
from bot.slack import Identity, Json
from bot.views import home
from core.reports import overview
from core.reports.overview import Place
from core.store import Tx


def tab(tx: Tx, me: Identity, member_id: str, channels: list[str] | None, place: Place) -> Json:
    """Returns the tab. `channels` are those that the person is in, or None if Slack did not say."""
    seen = overview.read(tx, member_id, channels or [], place)
    scheduled = automations.home_section(tx, member_id, channels or [], place)
    return home.home(seen, me, knows_channels=channels is not None, automations=scheduled)
