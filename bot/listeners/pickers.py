"""The options of selects that search. They offer only what the person may use; saving checks that again."""

import re

from slack_bolt.async_app import AsyncAck, AsyncApp

from bot.listeners import TRY_AGAIN, Services
from bot.listeners.modals import Form
from bot.slack import Json
from bot.views import forms
from core.admin import agents
from core.domain import access
from core.domain.notices import Refusal
from core.domain.records import Member
from core.domain.roster import search
from core.store import Tx

AGENTS_ONLY = ("leader", "agents")


def register(app: AsyncApp, services: Services) -> None:
    @app.options(re.compile(""))
    async def suggest(ack: AsyncAck, body: Json) -> None:
        try:
            options = await services.store.run(_runtimes if body["action_id"] == "runtime" else _colleagues, body)
        except (Refusal, *TRY_AGAIN):
            options = []
        await ack({"options": options[: forms.OPTIONS]})


def _colleagues(tx: Tx, body: Json) -> list[Json]:
    member, with_teams = tx.get(Member, body["user"]["id"]), body["action_id"] not in AGENTS_ONLY
    usable = (each for each in tx.roster.colleagues if not each.archived and access.may_run(tx.roster, member, each))
    return [forms.colleague_option(each) for each in search(usable, body["value"]) if with_teams or not each.is_team]


def _runtimes(tx: Tx, body: Json) -> list[Json]:
    form = Form.of(body)
    usable = agents.runtimes_for(tx, agents.managed(tx, form.member_id, form.about["id"]).owner)
    return [forms.option(each.id, each.id) for each in usable if body["value"].strip().lower() in each.id]
