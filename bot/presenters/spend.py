"""This presenter reads the reply to /beckon usage."""

from datetime import UTC, datetime

from bot.views import spend as views
from bot.views.blocks import View, simple
from core.domain.records import Member
from core.reports import spend
from core.spend import totals
from core.spend.totals import By
from core.store import Tx

USE = "Use `/beckon usage [agent|person|channel] [PERIOD]`. A period is `month` (the default), `30d` or `2027-01-31`."
_LISTS = {word: by for by in By for word in (by.value, f"{by}s")} | {"people": By.PERSON}


def usage(tx: Tx, member_id: str, text: str) -> View:
    """Returns the reply. `text` may name one list and a period, in either order."""
    words = [word for word in text.lower().split() if word not in ("by", "since")]
    only = next((_LISTS[word] for word in words if word in _LISTS), None)
    period = " ".join(word for word in words if word not in _LISTS) or "month"
    try:
        since = totals.start_of(period, tx.now)
    except ValueError:
        return simple(USE)
    member = tx.get(Member, member_id)
    bars = [views.bar(each, tx.roster, member_id) for each in spend.budget_use(tx, member)]
    when = "this month" if period == "month" else f"since {datetime.fromtimestamp(since, UTC):%Y-%m-%d %H:%M} UTC"
    return views.usage(spend.breakdown(tx, member, since), when, only, bars)
