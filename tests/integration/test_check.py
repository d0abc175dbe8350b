import sys

import pytest

from tests.support.processes import Computer

GOOD = """
[runtimes.local]
kind = "model"
model = "qwen3"
base_url = "http://127.0.0.1:9/v1"
[agents.reviewer]
runtime = "local"
owner = "U012AB3CD"
[teams.delivery]
leader = "reviewer"
"""


@pytest.fixture
async def computer(tmp_path):
    async with Computer(tmp_path / "here") as computer:
        yield computer


async def test_check_lists_what_the_file_defines_and_needs_no_token_or_database(computer):
    computer.write(GOOD)
    finished = await computer.run("check")
    assert finished.code == 0
    assert all(words in finished.out for words in ("qwen3", "@reviewer", "U012AB3CD", "@delivery", "is valid"))
    assert sorted(each.name for each in computer.folder.iterdir()) == [".env", "beckon.toml"]


async def test_a_bad_file_gives_place_cause_and_mend(computer):
    computer.write(GOOD.replace('runtime = "local"', 'runtime = "locl"'))
    finished = await computer.run("check")
    assert finished.code == 1
    assert 'line 7: [agents.reviewer] runtime: there is no runtime "locl". Did you mean "local"?' in finished.err


async def test_an_empty_file_is_said_to_run_nothing(computer):
    computer.write("")
    assert "no agent can run" in (await computer.run("check")).out


async def test_a_missing_file_points_to_init(computer):
    finished = await computer.run("check")
    assert finished.code == 1
    assert "beckon.toml does not exist. Run `beckon init`" in finished.err


async def test_an_unknown_subcommand_is_named_with_the_nearest(computer):
    finished = await computer.run("docter")
    assert finished.code == 2
    assert all(words in finished.err for words in ("'docter'", "'doctor'", "beckon --help"))


async def test_help_loads_none_of_the_slow_libraries(tmp_path):
    program = (sys.executable, "-X", "importtime", "-c", "from bot.cli import main; main()")
    async with Computer(tmp_path / "here", program=program) as computer:
        finished = await computer.run("--help")
    assert "doctor" in finished.out
    loaded = {line.rpartition("|")[2].strip() for line in finished.err.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"pydantic", "sqlalchemy", "aiohttp", "slack_sdk"})
