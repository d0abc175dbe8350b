"""The short form. `python -m tests.faults` is the full one."""

import pytest

from tests.faults import breaks, checker, trial
from tests.faults.plan import Plan
from tests.support import postgres

pytestmark = pytest.mark.timeout(900)
needs_postgres = pytest.mark.skipif(not postgres.programs(), reason="PostgreSQL is not installed")


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=needs_postgres)])
async def test_nothing_is_lost_or_done_twice_under_faults(database, tmp_path):
    outcome = await trial.run(Plan(database, comments=160, kills=3), tmp_path)
    assert outcome.faults == {}
    assert outcome.figures["triggers served"] > 60


async def test_storing_before_the_ack_loses_nothing_even_without_catch_up(tmp_path):
    outcome = await trial.run(Plan("sqlite", comments=80, kills=1, catch_up=False), tmp_path)
    assert outcome.faults == {}
    assert outcome.figures["triggers served"] > 30


async def test_acking_before_storing_loses_comments(tmp_path):
    plan = Plan("sqlite", comments=80, kills=1, catch_up=False, breaks=(breaks.ACK_FIRST,), patience=20)
    outcome = await trial.run(plan, tmp_path)
    assert outcome.findings[checker.LOST]
    assert outcome.figures["answers"]  # the altered bot does work


async def test_each_check_of_the_stories_finds_its_deliberate_break(tmp_path):
    outcome = await trial.run(Plan("sqlite", comments=80, kills=4, breaks=(*breaks.OF_STORIES,), patience=20), tmp_path)
    assert [name for name, each in breaks.OF_STORIES.items() if each.found_as not in outcome.faults] == []
