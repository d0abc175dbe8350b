"""Starts the company's bot on the beckon.toml that a job's page in docs/ shows in its first TOML block."""

import re
import tomllib
from pathlib import Path

from core.config import config_file
from tests.support.company import ADA

ROOT = Path(__file__).parents[2]


def toml_blocks(page):
    return re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text(encoding="utf-8"))


async def follow(company, page, folder, own=None):
    """Changes only what a reader would: the ids, the model's address, and each text that is a key of `own`."""
    text = toml_blocks(ROOT / "docs" / page)[0]
    assert all(shown in text for shown in own or {})
    usual = {"U012AB3CD": ADA, "C012AB3CD": company.channel.id, "B012AB3CD": "B0OTHER"}
    for shown, real in (usual | {"http://localhost:11434/v1": company.model.base_url} | (own or {})).items():
        text = text.replace(shown, str(real))
    (folder / "beckon.toml").write_text(text, encoding="utf-8")
    config_file.read(folder / "beckon.toml")  # it makes checks that `Company` leaves out
    await company.stop()
    company.config = tomllib.loads(text)
    await company.start()
