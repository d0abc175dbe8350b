"""The limits on files, which are the same on the way to an agent and on the way back."""

from collections.abc import Iterable
from typing import TypeVar

from core.domain import limits

T = TypeVar("T")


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
