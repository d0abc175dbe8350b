"""Decides who runs, when, and for whom. Nothing here knows Slack.

A comment goes from `inbound` to `queueing` to `execution`, and its answer leaves through `outbox`.
"""

import sys

from core import moved

sys.meta_path.insert(0, moved.Finder())
