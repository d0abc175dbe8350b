"""Reads what `/beckon agents` and `/beckon runs` list."""

from bot.views import commands
from bot.views.blocks import View
from core import issues
from core.domain import access
from core.domain.records import Member, Run
from core.domain.roster import search
from core.spend import budgets
from core.store import Tx, queries

RUNS_LISTED = 15


def agents(tx: Tx, member_id: str, query: str) -> View:
    member, roster = tx.get(Member, member_id), tx.roster
    found = search(
        (each for each in roster.colleagues if not each.archived and access.may_run(roster, member, each)), query
    )
    over_budget = budgets.obstacles(tx, [member], {roster.target(each.id).agent_id for each in found})
    return commands.agents(roster, member, found, over_budget)


def runs(tx: Tx, channel: str) -> View:
    latest = tx.select(Run, queries.LATEST_RUNS_OF_ISSUE, issue_id=issues.open_in(tx, channel).id, count=RUNS_LISTED)
    return commands.run_list(latest, tx.roster, tx.now)
