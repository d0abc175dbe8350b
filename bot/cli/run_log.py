"""`beckon runs`: the run log."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from bot.cli import storage
from bot.cli.tables import print_table, printable
from bot.settings import Settings
from bot.views.notices import CAUSES
from core import queue
from core.errors import SetupError
from core.model import Comment, Issue, Prompt, Run
from core.store import Tx, queries

COLUMNS = ("id", "agent", "channel", "state", "created", "seconds", "input_tokens", "output_tokens", "cost_usd")


def latest(count: int, as_json: bool) -> None:
    with storage.opened(Settings.read()) as store:
        runs = store.call(lambda tx: [_summary(tx, run) for run in tx.select(Run, queries.LATEST_RUNS, count=count)])
    if as_json:
        print(json.dumps(runs, indent=2))
    elif runs:
        headings = [name.replace("_", " ").capitalize() for name in COLUMNS]
        print_table(headings, [["" if run[name] is None else run[name] for name in COLUMNS] for run in runs])
    else:
        print("No agent has run yet.")


def show(id: int, as_json: bool) -> None:
    with storage.opened(Settings.read()) as store:
        run = store.call(_whole, id)
    if as_json:
        print(json.dumps(run, indent=2))
        return
    for name, value in run.items():
        if isinstance(value, list) and value:
            items = (
                ", ".join(f"{k} {v}" for k, v in each.items()) if isinstance(each, dict) else each for each in value
            )
            print(printable("\n".join([f"\n{name.capitalize()}:", *items])))
        elif value not in (None, []):
            print(printable(f"{name.replace('_', ' ').capitalize()}: {value}"))


def _summary(tx: Tx, run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "agent": tx.roster[run.agent_id].handle,
        "channel": tx.get(Issue, run.issue_id).channel,
        "runtime": run.runtime,
        "state": run.state,
        "created": datetime.fromtimestamp(run.created_at, UTC).isoformat(timespec="seconds"),
        "seconds": round((run.ended_at or tx.now) - run.started_at, 1) if run.started_at else None,
        **asdict(run.usage),
        "failure": run.failure or (CAUSES[run.cause] if run.cause else None),
        "retried_as": run.retried_as,
    }


def _whole(tx: Tx, id: int) -> dict[str, Any]:
    if not (run := tx.find(Run, id=id)):
        raise SetupError(f"There is no run {id}. `beckon runs` lists them")
    prompt = tx.find(Prompt, id=id)
    triggers = [
        {"source": each.source, "message": tx.get(Comment, each.comment_id).ts, "for": " ".join(each.acts_for)}
        for each in queue.triggers_of(tx, run)
    ]
    return _summary(tx, run) | {
        "triggers": triggers,
        "prompt": [prompt.job.instructions, prompt.job.prompt()] if prompt else [],
        "steps": list(run.steps),
        "answers": [each.text for each in tx.all(Comment, run_id=id)],
    }
