"""The on-call job, with the real `mcp-server-git` as the agent's tool."""

import subprocess
import sys

import pytest

from tests.support.automations import ALERTS, alert
from tests.support.model_server import Use

SERVER = [sys.executable, "-m", "mcp_server_git"]


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "operations"
    folder.mkdir()
    git = ["git", "-C", folder, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for name, text in {
        "runbook.md": "If a disk is full, rotate the largest log.",
        "db1.log": "audit.log 91 GB",
    }.items():
        (folder / name).write_text(text + "\n")
        subprocess.run([*git, "add", name], check=True)
        subprocess.run([*git, "commit", "-qm", f"Add {name}"], check=True)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_an_alert_is_answered_from_the_runbook_and_the_logs_with_nobody_present(company, channel, repository):
    def respond(call):
        if len(call.results) < 2:
            return Use("git_show", {"repo_path": repository, "revision": f"HEAD~{1 - len(call.results)}"})
        return " ".join(each.strip().splitlines()[-1].removeprefix("+") for each in call.results)

    company.model.respond = respond
    await company.restart(
        tools={"git": {"command": [*SERVER, "--repository", repository]}},
        agents={"reviewer": {"tools": ["git"]}},
        watches={"alerts": ALERTS},
    )
    card = {"title": "[FIRING:1] DiskFull", "title_link": "https://mon.example/7", "fields": [{"value": "db1"}]}
    thread = await alert(channel, "", attachments=[card])
    await company.until(thread.answers, seconds=60)
    assert all(words in company.calls()[0].prompt for words in ("DiskFull", "https://mon.example/7", "db1"))
    assert thread.answers() == [("Reviewer", "If a disk is full, rotate the largest log. audit.log 91 GB")]
    assert channel.private() == thread.private() == []
