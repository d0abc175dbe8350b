"""`beckon check` validates the file and lists what it defines. It needs no token, database or network."""

from bot.cli.tables import print_table
from bot.settings import Settings
from core.config import AccessSetting, AcpConfig, ModelConfig, RemoteConfig, config_file


def report() -> None:
    path = Settings.read().config_path
    config = config_file.read(path)
    runtimes = [(name, each.kind, _what(each), _who(each.access)) for name, each in config.runtimes.items()]
    agents = [
        (
            f"@{handle}",
            each.runtime or "none: cannot start",
            each.owner or "",
            "archived" if each.archived else _who(each.access),
        )
        for handle, each in config.agents.items()
    ]
    teams = [(f"@{handle}", f"@{each.leader}", ", ".join(each.members)) for handle, each in config.teams.items()]
    print_table(("Runtime", "Kind", "Runs", "Access"), runtimes)
    print_table(("Agent", "Runtime", "Owner", "Access"), agents)
    print_table(("Team", "Leader", "Members"), teams)
    print(f"{path} is valid." if runtimes else f"{path} is valid, but it has no runtime, so no agent can run.")


def _what(runtime: ModelConfig | AcpConfig | RemoteConfig) -> str:
    if isinstance(runtime, ModelConfig):
        return f"{runtime.model} ({runtime.provider})"
    if isinstance(runtime, AcpConfig):
        return f"{runtime.command[0] if runtime.command else runtime.preset} in {runtime.workdir}"
    return "on another computer"


def _who(access: AccessSetting) -> str:
    return access if isinstance(access, str) else ", ".join(["owner", *access])
