"""The real codex-acp behind `beckon run`: in the bot's own process, and through `beckon runtime connect`."""

import signal

import pytest

from tests.support import coding_agents
from tests.support.coding_agents import git, processes_in
from tests.support.office import OWNED, Office, agent
from tests.support.processes import until

codex, repository = coding_agents.codex, coding_agents.repository


@pytest.fixture
async def local(codex, tmp_path):
    async with Office(tmp_path, environ=codex.environ) as office:
        office.configure(f"[runtimes.codex]\n{codex.toml}{OWNED}{agent('coder', 'codex')}")
        await office.start()
        yield office


@pytest.fixture
async def remote(codex, tmp_path):
    async with Office(tmp_path) as office:
        laptop = await office.start_with_laptop(codex.toml, codex.environ)
        await office.connect(laptop)
        yield office


@pytest.fixture(params=["local", "remote"])
def office(request):
    return request.getfixturevalue(request.param)


async def test_an_allowed_command_changes_the_worktree_and_is_remembered_after_a_restart(office, codex):
    thread = await office.ask("@coder RUN `echo 42 | tee price.txt`")
    await office.sees(thread, "asks to use a tool")
    [worktree] = codex.worktrees
    assert not (worktree / "price.txt").exists()

    assert "echo 42 | tee price.txt" in await office.click(thread, "tool_allow")
    change = f"`beckon/{worktree.name}` · 1 file changed, +1 −0\nView diff"
    assert await office.answer(thread) == ("Coder", f"Ran it: 42\n{change}")
    assert (worktree / "price.txt").read_text() == "42\n"
    assert git(codex.repository, "status", "--porcelain") == ""
    await office.sees(thread, "Allowed by Ada")

    await office.restart()
    await office.ask("RECALL", thread)
    assert await office.answer(thread, 2) == ("Coder", "I ran: echo 42 | tee price.txt")


async def test_deny_and_stop_leave_nothing_behind_and_the_next_run_hands_back_a_file(office, codex):
    thread = await office.ask("@coder PATCH unwanted.txt")
    assert "+patched" in await office.click(thread, "tool_deny")
    await office.sees(thread, "Denied by Ada")
    await office.answer(thread)
    [worktree] = codex.worktrees
    assert not (worktree / "unwanted.txt").exists()

    await office.ask("HANG", thread)
    await until(codex.model.hanging.is_set)
    assert processes_in(worktree)
    await office.click(thread, "run_stop")
    await office.sees(thread, "was stopped by Ada")
    await until(lambda: not processes_in(worktree))

    await office.ask("HAND BACK report.txt", thread)
    await office.click(thread, "tool_allow")
    [file] = (await office.sees(thread, lambda each: each.get("files")))["files"]
    assert (file["name"], file["size"]) == ("report.txt", len("handed back\n"))


async def test_killing_the_bot_ends_the_agent_and_the_thread_learns_of_it(local, codex):
    thread = await local.ask("@coder HANG")
    await until(codex.model.hanging.is_set)
    [worktree] = codex.worktrees

    await local.bot.stop(signal.SIGKILL)
    await until(lambda: not processes_in(worktree))

    await local.start()
    await local.sees(thread, "it was cut off")
    assert len(codex.model.prompts) == 1


async def test_a_worktree_is_pruned_only_once_its_work_is_committed(local, codex):
    assert "no worktrees" in (await local.computer.run("worktrees", "list")).out
    thread = await local.ask("@coder PATCH wanted.txt")
    await local.click(thread, "tool_allow")
    await local.answer(thread)
    [worktree] = codex.worktrees
    assert "kept: it has changes that are not committed" in (await local.computer.run("worktrees", "prune")).out

    git(worktree, "add", ".")
    git(worktree, "commit", "-m", "Keep it")
    listed = (await local.computer.run("worktrees", "list")).out
    assert "can be pruned" in listed and str(worktree) in listed
    assert "removed" in (await local.computer.run("worktrees", "prune")).out
    assert not worktree.exists()
    assert git(codex.repository, "show", f"beckon/{worktree.name}:wanted.txt") == "patched"


async def test_the_preview_says_that_an_executable_is_missing(tmp_path):
    async with Office(tmp_path, environ={"PATH": str(tmp_path)}) as office:
        office.configure(f'[runtimes.codex]\nkind = "acp"\npreset = "codex"\n{OWNED}{agent("coder", "codex")}')
        await office.start()
        await office.bot.says("Runtime codex is not ready")

        _, preview = await office.say("@coder hello")

        assert "will not start" in preview and "npm install -g @agentclientprotocol/codex-acp" in preview
