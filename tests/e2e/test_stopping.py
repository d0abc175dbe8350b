"""Signals to `beckon run`."""

import signal

import pytest

from tests.support.office import Office


@pytest.fixture
async def office(tmp_path):
    async with Office(tmp_path) as office:
        office.configure(office.model_toml)
        await office.start()
        yield office


async def test_a_run_under_way_is_answered_before_the_bot_stops_and_a_new_one_waits(office):
    first = await office.ask("@reviewer is this safe?")
    call = await office.model.next_call()

    office.bot.send(signal.SIGTERM)
    await office.bot.says("Stopping")
    second = await office.ask("@coder mend it")
    await call.finish("It is safe.")

    assert (await office.bot.finished()).code == 0
    assert first.answers() == [("Reviewer", "It is safe.")]
    assert len(office.model.calls) == 1

    await office.start()
    await (await office.model.next_call("mend it")).finish("Mended.")
    assert await office.answer(second) == ("Coder", "Mended.")


async def test_a_second_signal_stops_at_once_and_the_run_is_made_again_after_the_next_start(office):
    thread = await office.ask("@reviewer is this safe?")
    await office.model.next_call()

    office.bot.send(signal.SIGINT)
    await office.bot.says("Stopping")
    assert (await office.bot.stop(signal.SIGINT)).code == 0

    await office.start()
    await (await office.model.next_call("is this safe?")).finish("It is safe.")
    assert await office.answer(thread) == ("Reviewer", "It is safe.")


async def test_a_second_bot_on_the_same_file_is_refused_and_names_the_first(office):
    second = await office.computer.run("run")

    assert second.code == 1 and f"Another Beckon (process {office.bot.pid})" in second.err
    assert office.bot.is_alive
