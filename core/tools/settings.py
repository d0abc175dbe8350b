"""The bot stores what its beckon.toml says about each tool, so that every replica judges by the same settings."""

from collections.abc import Mapping

from core.config import approvers
from core.config.tools import BUILT_IN, ToolConfig
from core.domain.records import ToolRecord
from core.store import Tx


def load(tx: Tx, configs: Mapping[str, ToolConfig]) -> None:
    for old in tx.all(ToolRecord):
        tx.remove(old)
    for name, config in {**dict.fromkeys(BUILT_IN, ToolConfig()), **configs}.items():
        facts = config.model_dump(include={"access", "ask", "allow", "hosts"})
        tx.add(ToolRecord(id=name, **facts, **approvers.stored_as(config.approvals)))
    tx.roster_changed()
