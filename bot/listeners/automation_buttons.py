"""These are the buttons of automations. A value's state says what holds the button, and its number which page."""

from bot import markup
from bot.listeners.clicks import Click
from bot.presenters import automations as presenter
from bot.views import automations, notices
from bot.views.blocks import View, simple
from core.automations import manage, schedules
from core.automations.manage import Action
from core.domain.records import Automation, Issue
from core.domain.states import AutomationKind, AutomationState
from core.store import Tx

ACTIONS = ("automation_page", *(f"automation_{action}" for action in Action))


def press(tx: Tx, click: Click) -> View | None:
    page = click.agent_id or 0
    if click.action == "automation_page":
        return presenter.channel_list(tx, click.member_id, tx.get(Issue, click.id), page)
    if click.state == "preview":
        return _start(tx, click) if click.action == "preview_start" else _discard(tx, click)
    action = Action.DELETE if click.action == "preview_cancel" else Action(click.action.removeprefix("automation_"))
    automation = manage.act(tx, click.member_id, click.id, action)
    if click.state == "list":
        return presenter.channel_list(tx, click.member_id, tx.get(Issue, automation.issue_id), page)
    return _cancelled(tx, automation) if automation.kind == AutomationKind.FOLLOW_UP else None


def _start(tx: Tx, click: Click) -> View:
    schedule = schedules.confirm(tx, click.member_id, click.id)
    if schedule.state == AutomationState.PROPOSED:
        return automations.proposal_message(schedule, tx.roster, tx.now, has_changed=True)
    return simple(automations.started(schedule))


def _discard(tx: Tx, click: Click) -> View:
    schedule = schedules.discard(tx, click.member_id, click.id)
    if schedule.state != AutomationState.PROPOSED:
        return simple(automations.started(schedule))
    return notices.with_text_back("No schedule was made. Here is your text.", markup.plain(schedule.markup))


def _cancelled(tx: Tx, follow_up: Automation) -> View:
    return simple(f"~A follow-up with {automations.agents(follow_up, tx.roster)} was set here.~")
