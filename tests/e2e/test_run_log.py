"""`beckon runs`, beside a running bot."""

import json

import pytest

from tests.support.office import Office
from tests.support.processes import Computer


async def test_the_log_shows_what_was_asked_answered_and_used(database_url, tmp_path):
    async with Office(tmp_path, database_url) as office:
        office.configure(office.model_toml)
        await office.start()
        thread = await office.ask("@reviewer is this safe?")
        await (await office.model.next_call()).finish("It is \x1b[31m[bold]safe.")
        await office.answer(thread)
        await office.ask("@coder mend it", thread)
        await (await office.model.next_call()).fail(400, "It broke")
        await office.sees(thread, "failed")

        failed, answered = json.loads((await office.computer.run("runs", "--json")).out)
        assert (failed["agent"], failed["state"]) == ("coder", "failed") and "It broke" in failed["failure"]
        assert (answered["agent"], answered["input_tokens"], answered["output_tokens"]) == ("reviewer", 11, 7)

        _heading, row = (await office.computer.run("runs", "--limit", "1")).out.strip().splitlines()
        assert row.split()[:4] == [str(failed["id"]), "@coder", "#shop", "failed"]

        page = (await office.computer.run("runs", "show", str(answered["id"]))).out
        assert "11 in, 7 out" in page and "mention, for Ada: @reviewer is this safe?" in page
        assert "is this safe?" in page.partition("\nPrompt\n")[2]
        assert page.endswith("[bold]safe.\n") and "\x1b" not in page

        unknown = await office.computer.run("runs", "show", "99")
        assert unknown.code == 1 and "There is no run 99" in unknown.err


@pytest.mark.parametrize("command", ["runs", "runs show 1", "database copy postgresql://127.0.0.1:9/beckon"])
async def test_a_folder_without_a_database_is_left_without_one(command, tmp_path):
    async with Computer(tmp_path / "empty") as computer:
        finished = await computer.run(*command.split())

    assert finished.code == 1 and "There is no database at" in finished.err
    assert list(computer.folder.iterdir()) == []
