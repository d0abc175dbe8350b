"""The Slack app's manifest. The packaged file is a link to the one at the top of the repository."""

import json
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import yaml


@cache
def load() -> dict[str, Any]:
    manifest: dict[str, Any] = yaml.safe_load(files("bot").joinpath("manifest.yml").read_text(encoding="utf-8"))
    return manifest


def scopes() -> list[str]:
    return list(load()["oauth_config"]["scopes"]["bot"])


def creation_link() -> str:
    """Opens Slack's "create an app" dialog with the manifest filled in."""
    return "https://api.slack.com/apps?new_app=1&manifest_json=" + quote(json.dumps(load(), separators=(",", ":")))
