"""A worker of release 0.1 cannot make Codex's maintained adapter ask, and the bot cannot see which agent it runs."""

import math

from core import outbox
from core.domain.notices import Notice
from core.domain.records import RuntimeRecord
from core.store import Tx


def warn_owner(tx: Tx, runtime: RuntimeRecord) -> None:
    """Tells the runtime's owner, or else the owners of its agents, once each."""
    of_agents = {each.owner for each in tx.roster.colleagues if each.runtime == runtime.id and each.owner}
    for owner in [runtime.owner] if runtime.owner else sorted(of_agents):
        if outbox.take_turn_to_say(tx, math.inf, f"old-worker:{runtime.id}:{owner}"):
            outbox.to_dm(tx, Notice.OLD_WORKER, owner, runtime=runtime.id)
