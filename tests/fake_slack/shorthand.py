"""Short ways to write Block Kit, and to expect a refusal."""

from contextlib import contextmanager

import pytest
from slack_sdk.errors import SlackApiError


@contextmanager
def refused(error):
    with pytest.raises(SlackApiError) as caught:
        yield caught
    assert caught.value.response["error"] == error


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}, **more}


def option(value):
    return {"text": plain(value), "value": value}


def button(action_id, **more):
    return {"type": "button", "action_id": action_id, "text": plain("Go"), **more}


def actions(*elements, **more):
    return {"type": "actions", "elements": list(elements), **more}


def field(name, type="plain_text_input", block=None, **more):
    element = {"type": type, "action_id": name, **more}
    return {"type": "input", "block_id": name, "label": plain(name), "element": element, **(block or {})}


def modal(*blocks, **more):
    frame = {"type": "modal", "callback_id": "form", "title": plain("Form"), "submit": plain("Save")}
    return frame | {"blocks": list(blocks), **more}
