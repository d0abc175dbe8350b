"""Turns Slack's messages into Beckon's, for live events and history alike."""

from collections.abc import Iterable
from dataclasses import asdict, replace

from bot import markup
from bot.slack import Identity, Json
from core.domain import mentions
from core.domain.jobs import Attachment
from core.domain.records import Draft, Upload, position_of
from core.domain.states import CommentKind
from core.inbound.after_delivery import Receipt
from core.inbound.comments import Message
from core.inbound.intake import Batch

EVENT_TYPE = "beckon_post"
# All other subtypes are Slack's own notices, which may well hold a mention.
COMMENTS = (None, "thread_broadcast", "file_share", "me_message", "bot_message")


def metadata(receipt: Receipt, **author: str) -> Json:
    """`author` says whose comment the post is: an `agent`, or a `member` with its `kind`."""
    return {"event_type": EVENT_TYPE, "event_payload": asdict(receipt) | author}


def is_ours(raw: Json, me: Identity) -> bool:
    return raw.get("bot_id") == me.bot_id or raw.get("user") == me.user_id


def receipt(raw: Json, me: Identity) -> Receipt | None:
    payload = _payload(raw, me)
    return Receipt(payload["key"], payload["part"], payload["is_last"], payload["shows"]) if payload else None


def batch(channel: str, raws: Iterable[Json], me: Identity) -> Batch:
    found = Batch(channel)
    for raw in raws:
        found.messages.extend(filter(None, [read(raw, me)]))
        found.receipts.extend((each, raw["ts"]) for each in [receipt(raw, me)] if each)
    return found


def read(raw: Json, me: Identity) -> Message | None:
    """None if it is no comment."""
    message = Message(ts=raw["ts"], thread_ts=raw.get("thread_ts") or raw["ts"])
    if raw.get("subtype") == "tombstone":
        return replace(message, is_deleted=True)
    if raw.get("subtype") not in COMMENTS:
        return None
    message = replace(message, version=position_of(raw.get("edited", {}).get("ts", "0")), uploads=_uploads(raw))
    if is_ours(raw, me):
        return _our_post(message, raw, _payload(raw, me))
    if raw.get("bot_id") or raw.get("user") in (None, "USLACKBOT"):
        name = raw.get("username") or raw.get("bot_profile", {}).get("name") or "An app"
        return replace(message, app_name=name, text=_text(raw, me))
    text = _text(raw, me)
    found = mentions.read(markup.prose(raw, me.user_id))
    return replace(message, member_id=raw["user"], kind=mentions.kind_of(text), text=text, mentions=found)


def deletion(event: Json, me: Identity) -> Message | None:
    previous = event.get("previous_message") or {}
    payload = _payload(previous, me)
    if payload and not payload.keys() & {"agent", "member"}:
        return None
    return Message(ts=event["deleted_ts"], thread_ts=previous.get("thread_ts") or event["deleted_ts"], is_deleted=True)


def draft(issue_id: int, member_id: str, text: str, me: Identity, *, is_note: bool = False) -> Draft:
    """`text` is markup. The app may ping a channel where its author may not, so a broadcast counts as a typed @all."""
    text = markup.without_broadcasts(text)
    plain = markup.plain(text, me.user_id)
    return Draft(
        issue_id=issue_id,
        member_id=member_id,
        markup=text,
        text=plain,
        kind=CommentKind.NOTE if is_note else mentions.kind_of(plain),
        mentions=mentions.read(markup.prose({"text": text}, me.user_id)),
    )


def _payload(raw: Json, me: Identity) -> Json:
    """Any app can attach metadata, so only our own posts' is believed."""
    found = raw.get("metadata") or {}
    return found.get("event_payload", {}) if is_ours(raw, me) and found.get("event_type") == EVENT_TYPE else {}


def _our_post(message: Message, raw: Json, payload: Json) -> Message | None:
    content = [block for block in raw.get("blocks") or () if block.get("type") != "context"]
    text = markup.plain("\n".join(markup.shown(content)) or raw.get("text", ""))
    message = replace(message, is_ours=True, text=text)
    if "agent" in payload:
        return replace(message, agent=payload["agent"])
    return (
        replace(message, member_id=payload["member"], kind=CommentKind(payload["kind"]))
        if "member" in payload
        else None
    )


def _text(raw: Json, me: Identity) -> str:
    """Beside blocks that are not rich text, `text` is only what the notification said."""
    text, blocks = raw.get("text") or "", raw.get("blocks") or []
    repeats_text = text and all(block.get("type") == "rich_text" for block in blocks)
    lines = [] if repeats_text else list(markup.shown(blocks))
    lines[:0] = [text] if text and text not in lines else []
    for attachment in raw.get("attachments") or ():
        is_forwarded = attachment.get("is_share") or attachment.get("is_msg_unfurl")
        if is_forwarded or "from_url" not in attachment:  # not a link's preview
            shown = "\n".join(markup.shown(attachment)) or attachment.get("fallback", "")
            lines += [f"&gt; {line}" for line in shown.splitlines()] if is_forwarded else [shown]
    return markup.plain("\n".join(lines), me.user_id)


def _uploads(raw: Json) -> tuple[Upload, ...]:
    return tuple(
        Upload(
            Attachment(file["id"], file.get("name") or file["id"], file.get("mimetype", ""), file.get("size", 0)),
            file.get("url_private_download") or file.get("url_private", ""),
        )
        for file in raw.get("files") or ()
        if file.get("mode") != "tombstone"
    )
