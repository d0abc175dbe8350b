"""Gives a sandboxed agent a home of its own for each conversation, with the account's settings and sign-in in it.

The agent could write this folder in earlier runs. So nothing here follows a link, or trusts what it finds.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

from core.runtimes.acp.presets import Preset
from core.runtimes.acp.sandbox import MOVED_BY, Mount


def mounts(home: Path, preset: Preset, environ: Mapping[str, str]) -> list[Mount]:
    """Prepares the home. Settings are read-only, and empty where the account has none, so that none can be added."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = {home: Mount(home, home, is_writable=True)}
    for name in (*preset.settings_files, *preset.sign_in_files):
        real, target, is_sign_in = _in_account(name, environ), home / name, name in preset.sign_in_files
        if is_sign_in and not real.is_file():
            continue
        for folder in reversed([each for each in target.parents if each.is_relative_to(home) and each != home]):
            if folder.is_symlink() or not folder.is_dir():
                _replace(folder, None)
            found[folder] = Mount(folder, folder, is_writable=True)  # a mount point cannot be renamed
        _replace(target, None if name.endswith("/") else "{}" if name.endswith(".json") else "")
        if "opencode" in name and name.endswith("/"):
            (target / ".gitignore").touch()  # OpenCode does not start if it can neither find nor write this file
        # An agent renews its own sign-in, and the token that it replaces may stop working.
        found[target] = Mount(real if real.exists() else target, target, is_writable=is_sign_in)
    return list(found.values())


def adopt_transcript(home: Path, preset: Preset, environ: Mapping[str, str], session_id: str) -> None:
    """Copies a conversation that began outside the sandbox into a home that no agent has had yet."""
    if home.exists() or not preset.transcripts:
        return
    home.mkdir(mode=0o700, parents=True)
    folder = _in_account(preset.transcripts, environ)
    for file in folder.rglob("*.jsonl"):
        if session_id in file.name:
            copy = home / preset.transcripts / file.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _in_account(name: str, environ: Mapping[str, str]) -> Path:
    for variable, usual in MOVED_BY.items():
        if environ.get(variable) and Path(name).is_relative_to(usual):
            return Path(environ[variable]).expanduser() / Path(name).relative_to(usual)
    return Path(environ.get("HOME") or Path.home()) / name


def _replace(path: Path, text: str | None) -> None:
    """Puts a file with this text, or else an empty folder, in the place of whatever is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if text is None:
        path.mkdir()
    else:
        path.write_text(text, encoding="utf-8")
