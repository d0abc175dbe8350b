"""Applies the limits on files, both on the way to an agent and on the way back, and keeps their text as data."""

import re
from collections.abc import Iterable
from typing import TypeVar

from core.domain import limits

T = TypeVar("T")
_TAG = re.compile(r"<(?=/?(?:comment|instruction|link-preview)\b)", re.IGNORECASE)


def as_data(text: str) -> str:
    """Defuses the tags that a prompt puts around what people wrote, so that no text or file can pose as a comment."""
    return _TAG.sub("&lt;", text)


def within_limits(files: Iterable[tuple[T, str, int]]) -> tuple[list[T], tuple[str, ...]]:
    """Takes each file with its name and size. Returns those that fit, and the others as "name (why)"."""
    taken: list[T] = []
    skipped = []
    for file, name, size in files:
        if size > limits.FILE_BYTES:
            skipped.append(f"{name} (over {limits.FILE_BYTES // 2**20} MiB)")
        elif len(taken) == limits.FILES_PER_RUN:
            skipped.append(f"{name} (more than {limits.FILES_PER_RUN} files)")
        else:
            taken.append(file)
    return taken, tuple(skipped)


def to_hand_back(files: Iterable[tuple[T, str, int]]) -> tuple[list[T], tuple[str, ...]]:
    """Works like `within_limits`, and also leaves out empty files."""
    listed = list(files)
    taken, skipped = within_limits((file, name, size) for file, name, size in listed if size)
    return taken, (
        *(f"{name} (it is empty, and Slack takes no empty file)" for _, name, size in listed if not size),
        *skipped,
    )
