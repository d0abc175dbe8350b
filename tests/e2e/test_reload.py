"""`beckon reload`, SIGHUP and `stop_seconds`, with real processes."""

import signal

from tests.support.office import Office, agent


async def test_reload_and_sighup_apply_the_file_and_a_wrong_one_is_refused(tmp_path, database_url):
    async with Office(tmp_path, database_url) as office:
        office.configure(office.model_toml)
        await office.start()
        thread = await office.ask("@reviewer take your time")
        slow = await office.model.next_call("take your time")

        instructions = office.computer.folder / "writer.md"
        instructions.write_bytes("\ufeffWrite in rhyme.\r\n".encode())
        office.configure(office.model_toml + agent("writer", "local") + 'instructions_file = "writer.md"\n')
        reloaded = await office.computer.run("reload")
        assert (reloaded.code, f"process {office.bot.pid}." in reloaded.out) == (0, True), reloaded
        await office.ask("@writer one")
        await (await office.model.next_call("Write in rhyme.")).finish("Done.")

        toml = office.computer.folder / "beckon.toml"
        good = toml.read_text()
        toml.write_text("")
        refused = await office.computer.run("reload")
        assert refused.code == 1 and "has no runtime and no agent" in refused.err
        toml.write_text(good + "colour = 1\n")
        office.bot.send(signal.SIGHUP)
        await office.bot.says("[agents.writer] colour: unknown key")

        toml.write_text(good)
        instructions.write_text("Write in prose.")
        office.bot.send(signal.SIGHUP)
        await slow.finish("At last.")
        assert await office.answer(thread) == ("Reviewer", "At last.")
        await office.ask("@writer two")
        await office.model.next_call("Write in prose.")


async def test_a_stop_waits_for_runs_as_long_as_the_file_says(tmp_path):
    async with Office(tmp_path) as office:
        office.configure(office.model_toml, workspace="stop_seconds = 600")
        await office.start()
        thread = await office.ask("@reviewer take your time")
        call = await office.model.next_call()
        office.bot.send(signal.SIGTERM)
        await office.bot.says("Runs under way get 600 seconds")
        await call.finish("At last.")

        assert (await office.bot.finished()).code == 0
        assert thread.answers() == [("Reviewer", "At last.")]
