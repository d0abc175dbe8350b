"""Holds recorded Web API calls against Slack's published description of its methods, where a copy is at hand."""

import json
from functools import cache
from pathlib import Path

import pytest

from bot import manifest

REFERENCE = Path(__file__).resolve().parents[3] / "shared" / "slack"

ABSENT = "Slack's method list and manifest schema are not in ../shared/slack"

needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason=ABSENT)


@cache
def reference(name):
    return json.loads((REFERENCE / name).read_text(encoding="utf-8"))


@cache
def _granted():
    return frozenset(manifest.scopes())


def check_calls(calls):
    """Every call names a real method, fits its arguments, and is covered by the manifest's scopes."""
    if not REFERENCE.is_dir():
        return
    for call in calls:
        method = reference("methods.json").get(call.method)
        assert method, f"{call.method} is not a method of Slack's"
        # The token travels in a header, and Bolt's clients add team_id to every call.
        unknown = call.args.keys() - {*method["args"], "team_id"}
        assert not unknown, f"{call.method} does not take {sorted(unknown)}"
        missing = set(method["required"]) - {*call.args, "token"}
        assert not missing, f"{call.method} needs {sorted(missing)}"
        scopes = method["bot_scopes"]
        assert not scopes or _granted() & set(scopes), f"{call.method} needs one of the scopes {scopes}"
