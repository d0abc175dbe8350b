"""`beckon check` validates the file and lists what it defines. It needs no token, database or network."""

import time
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from bot.cli import cautions
from bot.cli.tables import print_table, printable
from bot.settings import Settings
from core.config import AccessSetting, Config, config_file
from core.config.automations import ScheduleConfig
from core.config.tools import BUILT_IN, ToolConfig
from core.domain.timetables import Timetable


def report() -> None:
    path = Settings.read().config_path
    config = config_file.read(path)
    for headings, rows in _tables(config).items():
        print_table(headings, rows)
    for subject, caution in cautions.of(config):
        print(printable(f"Warning: {subject}: {caution.rstrip('.')}."))
    print(f"{path} is valid." if config.runtimes else f"{path} is valid, but it has no runtime, so no agent can run.")


def _tables(config: Config) -> dict[tuple[str, ...], Sequence[Sequence[object]]]:
    return {
        ("Runtime", "Kind", "Runs", "Access"): [
            (name, each.kind, each.describe(), _who(each.access)) for name, each in config.runtimes.items()
        ],
        ("Tool", "Is", "Listed by"): [
            (
                name,
                _server(name, each),
                ", ".join(f"@{handle}" for handle, it in config.agents.items() if name in it.tools),
            )
            for name, each in config.tools.items()
        ],
        ("Agent", "Runtime", "Owner", "Access", "Tools"): [
            (
                f"@{handle}",
                each.runtime or "none: cannot start",
                each.owner or "",
                "archived" if each.archived else _who(each.access),
                ", ".join(each.tools),
            )
            for handle, each in config.agents.items()
        ],
        ("Team", "Leader", "Members"): [
            (f"@{handle}", f"@{each.leader}", ", ".join(each.members)) for handle, each in config.teams.items()
        ],
        ("Schedule", "Channel", "Cron", "Zone", "Next times"): [
            (name, each.channel, each.cron, each.timezone, _next_times(each)) for name, each in config.schedules.items()
        ],
        ("Watch", "Channel", "App", "Words", "Agent", "Per hour"): [
            (name, each.channel, each.app, ", ".join(each.words) or "any", f"@{each.agent}", each.per_hour)
            for name, each in config.watches.items()
        ],
    }


def _server(name: str, tool: ToolConfig) -> str:
    """Names the program or the host. Arguments and the rest of a URL may hold a secret."""
    if tool.command or tool.url:
        return tool.command[0] if tool.command else urlsplit(tool.url or "").hostname or ""
    return "built in" if name in BUILT_IN else "on another computer"


def _next_times(schedule: ScheduleConfig) -> str:
    times = Timetable(schedule.cron, zone=schedule.timezone).upcoming(time.time())
    return "\n".join(datetime.fromtimestamp(each, ZoneInfo(schedule.timezone)).isoformat() for each in times)


def _who(access: AccessSetting) -> str:
    return access if isinstance(access, str) else ", ".join(["owner", *access])
