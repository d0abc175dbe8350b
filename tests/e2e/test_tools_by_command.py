"""The real mcp-server-git on stdio and a real MCP server over HTTP, under `beckon run` and `beckon runtime connect`."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.model_server import Use
from tests.support.office import OWNED, Office
from tests.support.processes import until
from tests.support.tool_server import over_http

TOKEN = "shop-0123456789"
AGENT = f'[agents.triage]\nname = "Triage"\nruntime = "laptop"\ntools = ["git", "shop"]\n{OWNED}'


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "shop"
    subprocess.run(["git", "init", "-q", folder], check=True)
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "Open the shop"], cwd=folder, check=True)
    return folder


def servers_of(repository):
    return [each for each in psutil.process_iter(["cmdline"]) if str(repository) in (each.info["cmdline"] or ())]


@pytest.mark.parametrize("where", ["bot", "laptop"])
async def test_an_agent_reads_unasked_writes_once_allowed_and_does_not_write_again_after_a_kill(
    tmp_path, repository, where
):
    async with over_http(TOKEN) as (url, _), Office(tmp_path, environ={"SHOP_PAT": TOKEN}) as office:
        runtime = f'kind = "model"\nmodel = "scripted"\nbase_url = "{office.model.base_url}"\n'
        tools = f"""
            [tools.git]
            command = ["{sys.executable}", "-m", "mcp_server_git", "--repository", "{repository}"]
            [tools.shop]
            url = "{url}"
            token_env = "SHOP_PAT"
            """
        if where == "bot":
            office.configure(f"[runtimes.laptop]\n{runtime}{tools}\n{AGENT}")
            await office.start()
            worker = office.bot
        else:
            laptop = await office.start_with_laptop(
                runtime + tools, {"SHOP_PAT": TOKEN}, f"lease_seconds = 3\n[tools.git]\n[tools.shop]\n{AGENT}"
            )
            worker = await office.connect(laptop)

        thread = await office.ask("@triage make a branch for order 7")
        path = {"repo_path": str(repository)}
        await (await office.model.next_call()).use(Use("git_log", path), Use("look_up", {"order": "7"}))
        call = await office.model.next_call()
        assert "Open the shop" in call.results[0] and call.results[1] == "Order 7 was shipped."
        await call.use(Use("git_create_branch", path | {"branch_name": "order-7"}))
        assert '"branch_name": "order-7"' in await office.click(thread, "tool_allow")
        await office.model.next_call()
        assert (repository / ".git/refs/heads/order-7").exists() and servers_of(repository)

        await worker.stop(signal.SIGKILL)
        await until(lambda: not servers_of(repository))
        await (office.start() if where == "bot" else office.connect(laptop))
        await office.sees(thread, "failed")
        assert len(office.model.calls) == 3
        await office.click(thread, "run_retry")
        call = await office.model.next_call()
        assert "git_create_branch" in call.prompt and "Created branch" in call.prompt
        await call.finish("The branch is there.")
        assert await office.answer(thread) == ("Triage", "The branch is there.")
        assert TOKEN not in f"{[each.body for each in office.model.calls]}{worker.output}{thread.seen()}"
