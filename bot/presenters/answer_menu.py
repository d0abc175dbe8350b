"""Reads what the menu under an answer shows to one person."""

from bot.views import answer_menu
from bot.views.blocks import View
from core.domain import access
from core.domain.records import Comment, Member, Run
from core.queueing import runs
from core.store import Tx


def details(tx: Tx, member_id: str, answer_id: int) -> View:
    member, run = tx.get(Member, member_id), tx.get(Run, tx.get(Comment, answer_id).run_id)
    agent, is_involved = tx.roster[run.agent_id], runs.may_stop(tx, member, run)
    shows_steps = is_involved or access.may_run(tx.roster, member, agent)
    return answer_menu.details(run, agent, shows_steps=shows_steps, shows_cost=is_involved)
