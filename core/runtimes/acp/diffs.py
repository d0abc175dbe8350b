"""Describes how two trees differ, within the limits. It reads only git's objects, and runs no diff driver."""

import re
import tempfile

from core.domain import limits
from core.domain.code import Diff
from core.runtimes.acp.git import Commands

READ_BYTES = 16 * 2**20
NAME_CHARS = 200
NOTE_CHARS = 200
# Git takes a larger file for binary, and so never loads it.
COMPARE = ("-c", "core.bigFileThreshold=4m", "-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames")


def between(repository: Commands, base: str, tree: str) -> Diff:
    """Lists the first files, and shows in full each file that fits. It blocks."""
    rows = [line.split("\t", 2) for line in repository.git(*COMPARE, "--numstat", base, tree).split("\n") if line]
    summary = [
        f"{name[-NAME_CHARS:]}  " + ("binary or very large" if added == "-" else f"+{added} -{removed}")
        for added, removed, name in rows[: limits.DIFF_FILES]
    ]
    if len(rows) > limits.DIFF_FILES:
        summary.append(f"and {len(rows) - limits.DIFF_FILES:,} more files")
    return Diff(
        tree,
        file_count=len(rows),
        added=sum(int(added) for added, _, _ in rows if added != "-"),
        removed=sum(int(removed) for _, removed, _ in rows if removed != "-"),
        summary=repository.environment.hide("\n".join(summary)),
        patch=_patch(repository, base, tree, len(rows)) if rows else "",
    )


def _patch(repository: Commands, base: str, tree: str, file_count: int) -> str:
    with tempfile.TemporaryFile() as file:
        repository.call(repository.git_command(*COMPARE, "--patch", base, tree), into=file)
        file.seek(0)
        text = repository.environment.hide(file.read(READ_BYTES).decode(errors="replace"))
        is_whole = not file.read(1)
    files = re.split(r"^(?=diff --git )", text, flags=re.MULTILINE)[1 : None if is_whole else -1]
    shown, room = [], limits.DIFF_CHARS - NOTE_CHARS
    for each in files:
        if len(each) <= room:
            shown.append(each)
            room -= len(each)
    if len(shown) < len(files) or not is_whole:
        left_out = max(1, file_count - len(shown))
        shown.append(
            f"[Not shown: {left_out:,} of {file_count:,} files. A diff has {limits.DIFF_CHARS:,} characters at most.]"
        )
    return "".join(shown).removesuffix("\n")
