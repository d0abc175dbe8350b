"""Real `beckon run` processes on one database, which talk only to the sandbox and the scripted model."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
BECKON = (str(Path(sys.executable).with_name("beckon")), "run")
START_SECONDS = 120


async def until(condition, seconds):
    """Returns the condition's value, which is false if the time ran out."""
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    return found


def configure(folder, model, workspace, agents):
    tables = {
        "workspace": workspace,
        "runtimes.local": {"kind": "model", "model": "scripted", "base_url": model.base_url},
    }
    tables |= {f"agents.{name}": {"name": name.title(), "runtime": "local", **each} for name, each in agents.items()}
    lines = [
        line
        for name, table in tables.items()
        for line in (f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items()))
    ]
    (folder / "beckon.toml").write_text("\n".join(lines))


class Replica:
    def __init__(self, command, environ, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(command, env=environ, cwd=log.parent, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def delivers_since(self):
        """The time in its log, or "" if it was never elected."""
        return max((line for line in self.log.splitlines() if "This replica now delivers" in line), default="")


class Replicas:
    """`folder` holds beckon.toml, and gets a log for each process."""

    def __init__(self, count, folder, sandbox, database_url, command=BECKON):
        self.running = []
        self.killed = []
        self._count, self._folder, self._command = count, folder, command
        self._environ = {
            "PYTHONPATH": str(ROOT),
            "SLACK_API_URL": sandbox.api_url,
            "SLACK_BOT_TOKEN": sandbox.bot_token,
            "SLACK_APP_TOKEN": sandbox.app_token,
            "BECKON_DATABASE_URL": database_url,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for replica in self.running:
            replica.process.kill()
            replica.process.wait()

    @property
    def deliverer(self):
        """The one that was elected last; any, if none was."""
        return max(self.running, key=lambda replica: replica.delivers_since)

    async def fill(self):
        """Starts those that are missing, all at once, and waits until they run."""
        while len(self.running) < self._count:
            log = self._folder / f"beckon-{len(self.running) + len(self.killed):03}.log"
            self.running.append(Replica(self._command, self._environ, log))
        assert await until(self.are_up, START_SECONDS), f"Beckon did not start. See the logs in {self._folder}"

    def are_up(self):
        for replica in self.running:
            assert replica.process.poll() is None, f"Beckon ended by itself:\n{replica.log[-3000:]}"
        return all("Beckon is running" in replica.log for replica in self.running)

    def kill(self, replica):
        """kill -9"""
        assert self.are_up()
        replica.process.kill()
        replica.process.wait()
        self.running.remove(replica)
        self.killed.append(replica)
