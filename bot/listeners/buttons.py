"""Buttons. A value names a record and the state to set; whether the person may do that is decided here, each time."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot import presenters
from bot.listeners import TRY_AGAIN, Services
from bot.slack import Identity, Json
from bot.views import commands, notices
from bot.views import runs as run_views
from bot.views.blocks import View, simple
from core.admin import issue_settings
from core.domain.notices import Notice, Refusal
from core.domain.records import Approval, Draft, Issue, Member, Preview
from core.domain.states import ApprovalState, Merge
from core.inbound import drafts
from core.queueing import approvals, handoffs, previews, runs
from core.store import Tx

VERDICTS = {
    "tool_allow": ApprovalState.ALLOWED,
    "tool_allow_run": ApprovalState.ALLOWED_FOR_RUN,
    "tool_deny": ApprovalState.DENIED,
}
REMOVED = View("")
_VALUE = re.compile(r"(?:(preview|draft):)?(\d{1,18})(?::(0|1|issue|discussion))?(?::(\d{1,18}))?")


@dataclass(frozen=True)
class Click:
    action: str
    member_id: str
    id: int
    is_draft: bool
    state: str
    agent_id: int | None
    is_private: bool  # on an ephemeral, which only its reply can change
    me: Identity


def register(app: AsyncApp, services: Services) -> None:
    @app.action(ACTIONS)
    async def press(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        view, refused = await apply(services, body)
        await ack()
        if view == REMOVED:
            await respond(delete_original=True)
        elif view:
            await respond(**vars(view), replace_original=not refused, response_type="ephemeral" if refused else None)


async def apply(services: Services, body: Json) -> tuple[View | None, bool]:
    """Returns what is to replace the message or, with True, the refusal that is to be shown beside it."""
    action = body["actions"][0]
    try:
        if not (value := _VALUE.fullmatch(action.get("value", ""))):
            raise Refusal(Notice.GONE)
        click = Click(
            action=action["action_id"].partition(":")[0],
            member_id=body["user"]["id"],
            id=int(value[2]),
            is_draft=value[1] == "draft",
            state=value[3] or "",
            agent_id=int(value[4]) if value[4] else None,
            is_private=bool(body.get("container", {}).get("is_ephemeral")),
            me=services.me,
        )
        await services.ensure_known(click.member_id)
        return await services.store.run(BUTTONS[click.action], click), False
    except Refusal as refusal:
        return notices.notice(refusal.notice, refusal.details), True
    except TRY_AGAIN:
        return commands.busy(""), True


def _sheet(tx: Tx, click: Click) -> View:
    if click.is_draft:
        return presenters.draft(tx, tx.get(Draft, click.id))
    return presenters.preview(tx, click.me, tx.get(Preview, click.id))


def _toggle(tx: Tx, click: Click) -> View:
    (drafts.tick if click.is_draft else previews.tick)(
        tx, click.member_id, click.id, click.agent_id, click.state == "1"
    )
    return _sheet(tx, click)


def _start(tx: Tx, click: Click) -> View:
    (drafts.send if click.is_draft else previews.start)(tx, click.member_id, click.id)
    return _sheet(tx, click)


def _cancel(tx: Tx, click: Click) -> View:
    if not click.is_draft:
        previews.cancel(tx, click.member_id, click.id)
    elif not tx.find(Draft, id=click.id) or drafts.discard(tx, click.member_id, click.id):
        return REMOVED
    return _sheet(tx, click)


def _asking(tx: Tx, click: Click) -> View:
    previews.set_asking(tx, click.member_id, click.id, asks=click.state == "1")
    return _sheet(tx, click)


def _merge(tx: Tx, click: Click) -> View:
    issue = tx.get(Issue, previews.own(tx, click.member_id, click.id).issue_id)
    merge = Merge.DISCUSSION if click.state == Merge.DISCUSSION else Merge.ISSUE
    issue_settings.set_merge(tx, click.member_id, issue.channel, merge)
    return _sheet(tx, click)


def _stop(tx: Tx, click: Click) -> View | None:
    run = runs.stop(tx, click.member_id, click.id)
    return simple(commands.run_summary(run, tx.roster[run.agent_id], tx.now)) if click.is_private else None


def _retry(tx: Tx, click: Click) -> None:
    runs.retry(tx, click.member_id, click.id)


def _continue(tx: Tx, click: Click) -> View:
    trigger = handoffs.resume(tx, click.member_id, click.id)
    return simple(run_views.continued(tx.roster[trigger.agent_id], tx.get(Member, click.member_id).name))


def _decide(tx: Tx, click: Click) -> View:
    approvals.decide(tx, click.member_id, click.id, VERDICTS[click.action])
    return presenters.approval(tx, tx.get(Approval, click.id))


def _delete(tx: Tx, click: Click) -> None:
    drafts.retract(tx, click.member_id, click.id)


BUTTONS: dict[str, Callable[[Tx, Click], View | None]] = {
    "preview_toggle": _toggle,
    "preview_toggle_fallback": _toggle,
    "preview_start": _start,
    "preview_cancel": _cancel,
    "preview_asking": _asking,
    "preview_merge": _merge,
    "run_stop": _stop,
    "run_retry": _retry,
    "chain_continue": _continue,
    "comment_delete": _delete,
    **dict.fromkeys(VERDICTS, _decide),
}
ACTIONS = re.compile(rf"^(?:{'|'.join(BUTTONS)})(?::|$)")
