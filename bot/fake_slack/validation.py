"""This module serves `blocks.validate`, with the same rules that posting a message or opening a view is held to."""

import itertools
import json

from bot.fake_slack import blockkit
from bot.fake_slack.records import Json, Refused


def validate(args: Json) -> Json:
    given = [name for name in ("blocks", "message", "view") if name in args]
    if len(given) != 1:
        raise Refused("invalid_arguments", "give exactly one of blocks, message and view")
    [name], numbers = given, itertools.count()
    try:
        value = json.loads(args[name]) if name == "message" else args[name]
        if name == "view":
            blockkit.view(value, value["type"], lambda prefix: f"{prefix}{next(numbers)}")
        else:
            blocks = value["blocks"] if name == "message" else value
            blockkit.message_blocks(blocks, lambda prefix: f"{prefix}{next(numbers)}")
    except Refused as refused:
        raise Refused(f"invalid_{name}", refused.detail) from None
    except (ValueError, KeyError, TypeError):
        raise Refused(f"invalid_{name}", f"this is not the JSON of a {name}") from None
    return {}
