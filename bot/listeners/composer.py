"""These are the shortcuts Reply with preview and Add note. Until Send, what is written is held by the modal alone."""

import re
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from bot.listeners import Services, modals, shortcuts
from bot.listeners.modals import Form
from bot.presenters import composer
from bot.slack import Json
from bot.views import composer as views
from core.inbound import drafts


def register(app: AsyncApp, services: Services) -> None:
    async def preview(form: Form) -> Json:
        await shortcuts.read_thread(services, form.about)
        return await services.store.run(composer.reply, services.me, _entered(form))

    async def blank_reply(member_id: str, about: Json) -> Json:
        return await services.store.run(composer.reply, services.me, _entered(Form.blank(member_id, about)))

    async def blank_note(member_id: str, about: Json) -> Json:
        return views.note(about)

    async def send(form: Form) -> None:
        await services.check_membership(form.member_id, form.about["issue"])
        draft = await services.store.run(composer.finished, services.me, _entered(form))
        await services.store.run(drafts.send_once, draft, form.view["id"])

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


def _entered(form: Form) -> composer.Entered:
    ids = (block.get("block_id", "") for block in form.view["blocks"])
    return composer.Entered(
        member_id=form.member_id,
        about=form.about,
        markup=form.text("comment").strip(),
        picked=[int(id) for id in form.chosen("mentions")],
        rows={id: bool(form.chosen(id)) for id in ids if views.is_row(id)},
        is_note=form.view.get("callback_id") == "note",
    )
