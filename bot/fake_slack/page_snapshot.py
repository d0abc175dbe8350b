"""Everything that one person's page shows, as JSON."""

import json
import re
from dataclasses import asdict

from rich.emoji import Emoji

from bot.fake_slack import page_markdown
from bot.fake_slack.page_guide import Guide
from bot.fake_slack.person import Person
from bot.fake_slack.records import BOT_ID, BOT_USER_ID, Channel, Json
from bot.fake_slack.server import FakeSlack
from bot.fake_slack.workspace import Workspace

# Between colons in text, or the name of a reaction or a rich text emoji.
EMOJI_NAME = re.compile(r'(?:(?<=:)|(?<="name": "))[a-z0-9_+-]+(?=[:"])')
# Slack's names that Rich spells otherwise.
EMOJI_ALIASES = {"octagonal_sign": "stop_sign", "technologist": "man_technologist"} | {
    f"large_{colour}_{shape}": f"{colour}_{shape}"
    for colour in ("red", "orange", "yellow", "green", "blue", "purple", "brown")
    for shape in ("circle", "square")
}
IN_COLOUR = "\N{VARIATION SELECTOR-16}"


async def snapshot(sandbox: FakeSlack, guide: Guide, person: Person) -> str:
    shown_guide = await _guide(guide, person)
    workspace, features = sandbox.workspace, sandbox.manifest["features"]
    workspace.dm(person.id)
    channels = sorted(workspace.channels.values(), key=lambda channel: channel.kind == "im")
    shown = {
        "me": person.id,
        "url": sandbox.url,
        "app": {
            "name": workspace.user(BOT_USER_ID).name,
            "user": BOT_USER_ID,
            "bot_id": BOT_ID,
            "commands": features["slash_commands"],
            "shortcuts": [each for each in features["shortcuts"] if each["type"] == "message"],
        },
        "people": [
            asdict(user) | {"handle": user.handle, "role": guide.roles.get(user.id)}
            for user in workspace.users.values()
        ],
        "groups": [asdict(group) for group in workspace.groups.values() if not group.disabled_at],
        "channels": [_channel(workspace, channel, person) for channel in channels if person.id in channel.members],
        "modal": person.modal and _drawable(person.modal),
        "modal_depth": len(workspace.modals[person.id]),
        "errors": person.errors,
        "home": person.home and _drawable(person.home),
        "guide": shown_guide,
    }
    return json.dumps(shown | {"emoji": _emoji(json.dumps(shown))})


async def _guide(guide: Guide, person: Person) -> Json:
    done = await guide.done() if guide.done else ()
    handles = await guide.handles(person.id) if guide.handles else {}
    return {
        "banner": guide.banner,
        "handles": list(handles.items()),
        "subcommands": list(guide.subcommands.items()),
        "steps": [asdict(step) | {"done": step.id in done} for step in guide.steps],
        "switch": guide.switch and {"name": guide.switch.name, "on": guide.switch.is_on()},
    }


def _channel(workspace: Workspace, channel: Channel, person: Person) -> Json:
    return {
        "id": channel.id,
        "name": channel.name,
        "topic": channel.topic,
        "purpose": channel.purpose,
        "is_private": channel.private,
        "is_im": channel.kind == "im",
        "is_archived": channel.archived,
        "messages": [_drawable(message) for message in person.sees(channel.id)],
        "threads": {
            root: [_drawable(message) for message in person.sees(channel.id, root)[1:]]
            for root in channel.replies
            if root in channel.messages
        },
        "statuses": {
            root: f"{status.name or workspace.user(BOT_USER_ID).name} {status.text}"
            for root in channel.statuses
            if (status := workspace.status_of(channel.id, root))
        },
    }


def _drawable(surface: Json) -> Json:
    blocks = [
        {"type": "markdown", "tree": page_markdown.tree(block["text"])} if block["type"] == "markdown" else block
        for block in surface.get("blocks") or []
    ]
    return surface | {"blocks": blocks}


def _emoji(text: str) -> dict[str, str]:
    names = sorted(set(EMOJI_NAME.findall(text)))
    found = {name: Emoji.replace(f":{EMOJI_ALIASES.get(name, name)}:") for name in names}
    return {name: emoji + IN_COLOUR * (len(emoji) == 1) for name, emoji in found.items() if not emoji.startswith(":")}
