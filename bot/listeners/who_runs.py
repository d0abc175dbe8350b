"""Who runs? A modal with a comment's stored decision or, for its author, with its undecided preview."""

from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot import presenters
from bot.listeners import Services, buttons, home, modals, shortcuts
from bot.listeners.modals import Form
from bot.slack import Identity, Json
from bot.views import forms
from bot.views.blocks import section
from core import issues
from core.domain.records import Discussion
from core.domain.states import CommentState
from core.queueing import previews
from core.store import Tx

NO_COMMENT = "This message starts nobody: it is not a comment, but a notice of Slack's or of Beckon's."
UNDECIDED = "Beckon has not decided on this comment yet. Ask again in a moment."


def register(app: AsyncApp, services: Services) -> None:
    async def draw(member_id: str, about: Json, above: list[Json] | None = None) -> Json:
        blocks = await services.store.run(_blocks, services.me, member_id, about)
        return forms.modal("who_runs", "Who runs?", (above or []) + blocks, **about)

    @app.shortcut("who_runs")
    async def ask(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        await shortcuts.open(services, ack, body, respond, draw)

    @app.action("home_preview")
    async def ask_from_home(ack: AsyncAck, body: Json, action: Json) -> None:
        view = await modals.or_refusal(draw(body["user"]["id"], {"preview": int(action["value"])}))
        await services.screens.open(body["trigger_id"], view)
        await ack()

    @app.action(buttons.ACTIONS, matchers=modals.within("who_runs"))
    async def press(ack: AsyncAck, body: Json, action: Json) -> None:
        form = Form.of(body)
        view, refused = await buttons.apply(services, body)
        refusal = [section(f":warning: {view.text}")] if view and refused else None
        services.screens.update(form.view, action["action_ts"], partial(draw, form.member_id, form.about, refusal))
        if "preview" in form.about:
            home.refresh(services, form.member_id)
        await ack()


def _blocks(tx: Tx, me: Identity, member_id: str, about: Json) -> list[Json]:
    if "preview" in about:
        return presenters.preview(tx, me, previews.own(tx, member_id, about["preview"])).blocks
    thread = tx.get(Discussion, about["discussion"])
    comment = issues.comment_at(tx, thread, about["ts"])
    if not comment:
        return [section(NO_COMMENT if thread.is_known else "This message starts nobody: Beckon has not heard it.")]
    if comment.state == CommentState.PENDING:
        return [section(UNDECIDED)]
    return presenters.explanation(tx, me, member_id, comment).blocks
