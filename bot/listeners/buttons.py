"""Each button has a row in `BUTTONS`. Whether the person may do what it asks is decided by its use case, each time."""

import re
from collections.abc import Callable

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot import presenters
from bot.listeners import TRY_AGAIN, Services, automation_buttons, changes, clicks, preview_buttons
from bot.listeners.clicks import REMOVED as REMOVED
from bot.listeners.clicks import Click as Click
from bot.slack import Json
from bot.views import commands, notices
from bot.views.blocks import View, simple
from core.domain.notices import Refusal
from core.domain.records import Approval
from core.domain.states import ApprovalState
from core.inbound import drafts
from core.queueing import approvals, handoffs, runs
from core.store import Tx

# A handler returns the view that replaces the clicked message, or None to leave it. It refuses by raising `Refusal`.
Handler = Callable[[Tx, Click], View | None]
VERDICTS = {
    "tool_allow": ApprovalState.ALLOWED,
    "tool_allow_run": ApprovalState.ALLOWED_FOR_RUN,
    "tool_allow_thread": ApprovalState.ALLOWED_FOR_THREAD,
    "tool_deny": ApprovalState.DENIED,
}


def register(app: AsyncApp, services: Services) -> None:
    @app.action(ACTIONS)
    async def press(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        view, refused = await apply(services, body)
        await ack()
        if view:
            await (clicks.tell if refused else clicks.redraw)(services.slack, body, respond, view)


async def apply(services: Services, body: Json) -> tuple[View | None, bool]:
    """Returns what is to replace the message or, with True, the refusal that is to be shown beside it."""
    try:
        click = clicks.read(body, services.me)
        await services.ensure_known(click.member_id)
        return await services.store.run(_handler(click), click), False
    except Refusal as refusal:
        return notices.notice(refusal.notice, refusal.details), True
    except TRY_AGAIN:
        return commands.busy(""), True


def _handler(click: Click) -> Handler:
    if click.kind == "automation":  # a schedule's preview has Start and Cancel too
        return automation_buttons.press
    is_in_row = click.action in IN_PREVIEWS and click.kind in ("preview", "comment")
    return IN_PREVIEWS[click.action] if is_in_row else BUTTONS[click.action]


def _stop(tx: Tx, click: Click) -> View | None:
    run = runs.stop(tx, click.member_id, click.id, click.agent_id)
    return simple(commands.run_summary(run, tx.roster[run.agent_id], tx.now)) if click.is_private else None


def _retry(tx: Tx, click: Click) -> None:
    runs.retry(tx, click.member_id, click.id, click.agent_id)


def _interrupt(tx: Tx, click: Click) -> None:
    runs.interrupt(tx, click.member_id, click.id)


def _continue(tx: Tx, click: Click) -> None:
    handoffs.resume(tx, click.member_id, click.id)


def _decide(tx: Tx, click: Click) -> View:
    approvals.decide(tx, click.member_id, click.id, VERDICTS[click.action])
    return presenters.approval(tx, tx.get(Approval, click.id))


def _delete(tx: Tx, click: Click) -> None:
    drafts.retract(tx, click.member_id, click.id)


BUTTONS: dict[str, Handler] = {
    "preview_toggle": preview_buttons.toggle,
    "preview_toggle_fallback": preview_buttons.toggle,
    "preview_start": preview_buttons.start,
    "preview_cancel": preview_buttons.cancel,
    "preview_asking": preview_buttons.set_asking,
    "preview_auto": preview_buttons.switch_to_auto,
    "preview_mute": preview_buttons.mute,
    "preview_merge": preview_buttons.set_merge,
    "channel_merge": preview_buttons.set_merge,
    "run_stop": _stop,
    "run_retry": _retry,
    "run_interrupt": _interrupt,
    "chain_continue": _continue,
    "comment_delete": _delete,
    "code_publish": changes.publish,
    **dict.fromkeys(automation_buttons.ACTIONS, automation_buttons.press),
    **dict.fromkeys(VERDICTS, _decide),
}
# In a row of a preview or an explanation, these buttons name that record instead of a run.
IN_PREVIEWS = {"run_stop": preview_buttons.stop, "run_interrupt": preview_buttons.interrupt}
ACTIONS = re.compile(rf"^(?:{'|'.join(BUTTONS)})(?::|$)")
