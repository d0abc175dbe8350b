"""A git worktree and a branch for each conversation. Everything here blocks."""

import hashlib
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.runtimes.acp import files
from core.runtimes.acp.environment import Environment, state_folder
from core.runtimes.acp.locks import lock
from core.runtimes.protocol import RunFailure

IN_USE = "a run is using it"


@dataclass(frozen=True)
class Worktree:
    path: Path
    branch: str  # empty if it is on none, or git cannot tell
    idle_days: float  # since its last run began
    keep: str | None  # why pruning leaves it alone


class Repository:
    def __init__(self, root: Path, environ: Mapping[str, str]) -> None:
        self.root = root
        self._environ = environ
        self._state = state_folder(environ)

    @classmethod
    def of(cls, folder: Path, environ: Mapping[str, str]) -> "Repository | None":
        """None for a plain folder, and for one of which nothing is committed: its worktree would be empty."""
        if not any(_is_filled(parent / ".git") for parent in (folder, *folder.parents)):
            return None
        root = Path(_git(folder, environ, "rev-parse", "--show-toplevel"))
        return cls(root, environ) if _succeeds(folder, environ, "rev-parse", "--verify", "HEAD:./") else None

    def path(self, conversation: str) -> Path:
        digest = hashlib.sha256(bytes(self.root)).hexdigest()[:8]
        return self._state / "worktrees" / f"{self.root.name}-{digest}" / conversation

    def check_out(self, conversation: str) -> None:
        path, branch = self.path(conversation), f"beckon/{conversation}"
        with lock(self._state, path.parent, wait=True):
            if not (path / ".git").exists():
                # Git still lists a worktree that was deleted by hand, and would refuse to make it again.
                if not path.exists():
                    _succeeds(self.root, self._environ, "worktree", "remove", str(path))
                if not _succeeds(self.root, self._environ, "rev-parse", "--verify", f"refs/heads/{branch}"):
                    _git(self.root, self._environ, "branch", "--no-track", branch, "HEAD")
                _git(self.root, self._environ, "worktree", "add", "--quiet", str(path), branch)
            path.touch()


def list_worktrees(environ: Mapping[str, str], *, ignored: bool = False) -> list[Worktree]:
    """Beckon's worktrees on this computer. With `ignored`, files that git ignores are no reason to keep one."""
    worktrees = []
    for path in _paths(environ):
        worktree = _inspect(path, environ, ignored)
        try:
            with lock(state_folder(environ), path, wait=False):
                worktrees.append(worktree)
        except BlockingIOError:
            worktrees.append(replace(worktree, keep=IN_USE))
    return worktrees


def prune_worktrees(environ: Mapping[str, str], *, idle_days: float = 0, ignored: bool = False) -> list[Worktree]:
    """Returns them all; those without a reason to `keep` are gone. A branch goes only if it has been merged."""
    worktrees = []
    for path in _paths(environ):
        try:
            with lock(state_folder(environ), path, wait=False):
                worktree = _inspect(path, environ, ignored)
                if not worktree.keep and worktree.idle_days < idle_days:
                    worktree = replace(worktree, keep="it was used lately")
                worktrees.append(worktree if worktree.keep else _remove(worktree, environ))
        except BlockingIOError:
            worktrees.append(replace(_inspect(path, environ, ignored), keep=IN_USE))
    return worktrees


def _is_filled(git_path: Path) -> bool:
    """An empty folder named .git is no repository. Codex's sandbox leaves one in each folder that it may write."""
    return git_path.is_file() or any(git_path.glob("*"))


def _paths(environ: Mapping[str, str]) -> list[Path]:
    return sorted(path for path in state_folder(environ).glob("worktrees/*/*") if (path / ".git").exists())


def _inspect(path: Path, environ: Mapping[str, str], ignored: bool) -> Worktree:
    idle_days = max(0, time.time() - path.stat().st_mtime) / 86_400
    try:
        branch = _git(path, environ, "branch", "--show-current")
        status = _git(
            *(path, environ, "--no-optional-locks", "status", "--porcelain", "-z"),
            *("--untracked-files=normal", "--ignored", "--ignore-submodules=none"),
        )
    except RunFailure as failure:
        return Worktree(path, "", idle_days, str(failure))
    entries = [entry for entry in status.split("\0") if entry]
    ignores = [entry[3:] for entry in entries if entry.startswith("!! ")]
    own = [name for name in ignores if Path(name).name == files.FOLDER]
    keep = None
    if len(ignores) < len(entries):
        keep = "it has changes that are not committed"
    elif not branch:
        keep = "it is on no branch"
    elif any(any((path / name).glob("*/outbox-*/*")) for name in own):
        keep = "it has files that were not handed back"
    elif not ignored and (others := [name for name in ignores if name not in own]):
        keep = f"it has files that git ignores, such as {others[0]}"
    return Worktree(path, branch, idle_days, keep)


def _remove(worktree: Worktree, environ: Mapping[str, str]) -> Worktree:
    try:
        common = Path(_git(worktree.path, environ, "rev-parse", "--path-format=absolute", "--git-common-dir"))
        _git(common, environ, "worktree", "remove", str(worktree.path))
    except RunFailure as failure:
        return replace(worktree, keep=str(failure))
    with suppress(RunFailure):
        _git(common, environ, "branch", "--delete", f"beckon/{worktree.path.name}")
    return worktree


def _git(folder: Path, environ: Mapping[str, str], *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            env=Environment(environ).variables,  # git runs the repository's hooks, which an agent can write
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        raise RunFailure(f"{folder} is a git repository, but git is not installed. Install git.") from None
    if done.returncode:
        raise RunFailure(f"git failed in {folder}: {done.stderr.strip()[-500:]}")
    return done.stdout.removesuffix("\n")


def _succeeds(folder: Path, environ: Mapping[str, str], *arguments: str) -> bool:
    try:
        _git(folder, environ, *arguments)
    except RunFailure:
        return False
    return True
