"""This module finds what is valid in beckon.toml but probably not meant. `check` and `doctor` both print it."""

from collections.abc import Iterator

from core.config import AcpConfig, Config
from core.domain import markdown, mentions
from core.domain.handles import fold
from core.spend import warnings


def of(config: Config) -> list[tuple[str, str]]:
    """Returns each caution with its subject."""
    return [*(("budget", each) for each in warnings.unknown_costs(config)), *_unconfined(config), *_unnamed(config)]


def is_shared(config: Config, runtime: str) -> bool:
    """Whether anyone but the runtime's owner may start a run on it."""
    section = config.runtimes[runtime]
    agents = (each for each in config.agents.values() if each.runtime == runtime and not each.archived)
    return any(each.access not in ("owner", ()) or each.owner != section.owner for each in (section, *agents))


def _unconfined(config: Config) -> Iterator[tuple[str, str]]:
    for name, section in config.runtimes.items():
        if isinstance(section, AcpConfig) and not section.sandbox and is_shared(config, name):
            yield (
                f"runtime {name}",
                "Others than its owner may run this coding agent, and it can read all that this account can. "
                f"Add sandbox = true to [runtimes.{name}]",
            )


def _unnamed(config: Config) -> Iterator[tuple[str, str]]:
    handles = {fold(handle) for handle in (*config.agents, *config.teams)}
    for name, schedule in config.schedules.items():
        named = mentions.read(markdown.prose(schedule.say)).names
        if not any(handles.intersection(mentions.spellings(each.text)) for each in named):
            yield (
                f"schedule {name}",
                "It names no agent or team of this file, so it needs one made in Slack, or the channel's assignee",
            )
