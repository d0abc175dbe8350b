"""Reply with preview, and Add note. Until Send, what is written is held by the modal alone."""

import math
import re
from dataclasses import replace
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot.inbound import messages
from bot.listeners import Services, modals, shortcuts
from bot.listeners.modals import Form
from bot.slack import Identity, Json
from bot.views import composer
from core import issues, outbox
from core.domain import access
from core.domain.notices import bad_field
from core.domain.records import Discussion, Draft, Issue, Member
from core.domain.states import CommentKind
from core.inbound import drafts
from core.reports import trigger_rows
from core.store import Tx


def register(app: AsyncApp, services: Services) -> None:
    async def preview(form: Form) -> Json:
        await shortcuts.read_thread(services, form.about)
        return await services.store.run(_preview, services.me, form)

    async def blank_reply(member_id: str, about: Json) -> Json:
        return await services.store.run(_preview, services.me, Form.blank(member_id, about))

    async def blank_note(member_id: str, about: Json) -> Json:
        return composer.note(about)

    async def send(form: Form) -> None:
        await services.check_membership(form.member_id, form.about["issue"])
        await services.store.run(_send, services.me, form)

    @app.shortcut("reply_with_preview")
    async def reply(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        view = await shortcuts.open(services, ack, body, respond, blank_reply)
        if view and view["callback_id"] == "reply" and not (form := Form(body["user"]["id"], view)).about["is_read"]:
            services.screens.update(view, "0", partial(preview, form))

    @app.shortcut("add_note")
    async def note(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        await shortcuts.open(services, ack, body, respond, blank_note)

    @app.action(re.compile(""), matchers=modals.within("reply"))
    async def change(ack: AsyncAck, body: Json, action: Json) -> None:
        services.screens.update(body["view"], action["action_ts"], partial(preview, Form.of(body)))
        await ack()

    modals.on_submit(app, services, "reply", send)
    modals.on_submit(app, services, "note", send)


def _preview(tx: Tx, me: Identity, form: Form) -> Json:
    rule, triggers = drafts.foresee(tx, _ticked(tx, form, _draft(tx, me, form)))
    return composer.reply(form.about, rule, trigger_rows.read(tx, tx.get(Member, form.member_id), triggers))


def _send(tx: Tx, me: Identity, form: Form) -> None:
    tx.lock(form.about["issue"])
    if not form.text("comment").strip():
        raise bad_field("comment", "Write something first")
    if len(_picked(tx, form)) < len(form.chosen("mentions")):
        raise bad_field("mentions", "You may no longer run one of these. Remove it")
    if outbox.take_turn_to_say(tx, math.inf, f"modal:{form.view['id']}"):  # after a lost ack, Send is pressed again
        draft = _draft(tx, me, form, is_note=form.view["callback_id"] == "note")
        drafts.send_at_once(tx, _ticked(tx, form, draft))


def _picked(tx: Tx, form: Form) -> list[str]:
    member = tx.get(Member, form.member_id)
    picked = (tx.roster.get(int(id)) for id in form.chosen("mentions"))
    return [f"@{each.handle}" for each in picked if each and access.may_run(tx.roster, member, each)]


def _draft(tx: Tx, me: Identity, form: Form, *, is_note: bool = False) -> Draft:
    issue, text = tx.get(Issue, form.about["issue"]), form.text("comment").strip()
    thread = tx.get(Discussion, form.about["discussion"])
    draft = messages.draft(issue.id, form.member_id, text, me, is_note=is_note)
    if draft.kind == CommentKind.PLAIN and (handles := " ".join(_picked(tx, form))):
        gap = "\n" if text.startswith(("&gt;", "```", "•")) else " "
        draft = messages.draft(issue.id, form.member_id, handles + gap + text, me)
    answered = issues.comment_at(tx, thread, form.about["ts"])
    return replace(draft, discussion_id=thread.id, replied_to=answered.agent_id if answered else None)


def _ticked(tx: Tx, form: Form, draft: Draft) -> Draft:
    """With the ticks of the rows that the modal shows. An agent that it does not show yet gets an ordinary preview."""
    ticks, wants_fallback = {}, True
    for trigger in drafts.foresee(tx, draft)[1]:
        row = composer.row_id(trigger)
        if form.has(row) and trigger.watches:
            wants_fallback = bool(form.chosen(row) or trigger.cause)
        elif form.has(row):
            ticks[trigger.agent_id] = bool(form.chosen(row))
        elif ticks.get(trigger.watches):  # an unseen fallback is previewed with the agent that it stands in for
            del ticks[trigger.watches]
    return replace(draft, ticks=ticks, wants_fallback=wants_fallback)
