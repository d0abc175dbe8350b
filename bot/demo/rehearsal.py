"""A runtime with no AI. It says what it was given and why it ran, and delegates when it leads a team."""

import asyncio
import html
import re
from dataclasses import dataclass

from core.domain.jobs import Job, Passage, Progress
from core.runtimes.protocol import Answer, RunContext

SECONDS = 3.0
QUOTED_CHARS = 120
LABEL = "_Rehearsal agent: no AI._"


@dataclass(frozen=True)
class Request:
    author: str
    why: str
    text: str


class Rehearsal:
    max_runs = 20

    def __init__(self, seconds: float = SECONDS) -> None:
        self._seconds = seconds

    async def problem(self) -> str | None:
        return None

    async def run(self, job: Job, link: RunContext) -> Answer:
        link.progress(Progress(step="Rehearsing"))
        await asyncio.sleep(self._seconds)
        requests = [_request(passage) for passage in job.passages if passage.is_request]
        parts = [f"{LABEL} {_given(job)}", _table(requests), _leading(job, requests)]
        return Answer("\n\n".join(filter(None, parts)))

    async def close(self) -> None:
        pass


def _request(passage: Passage) -> Request:
    opening, _, text = passage.text.removesuffix("</comment>").partition("\n")
    marks = {name: html.unescape(value) for name, value in re.findall(r'(\w+)="([^"]*)"', opening)}
    if text.startswith(LABEL):
        text = "(its answer above)"
    return Request(marks.get("from", ""), marks.get("why", ""), text)


def _given(job: Job) -> str:
    earlier = sum(passage.comment_id is not None and not passage.is_request for passage in job.passages)
    counts = [(earlier, "earlier comment"), (len(job.attachments), "file")]
    things = ["my instructions", *(f"{count} {thing}{'s' * (count > 1)}" for count, thing in counts if count)]
    return f"I was given {', '.join(things)} and this:"


def _table(requests: list[Request]) -> str:
    rows = ["| " + " | ".join(map(_cell, (each.author, each.text, each.why))) + " |" for each in requests]
    return "\n".join(["| From | Request | Why I ran |", "|---|---|---|", *rows])


def _cell(text: str) -> str:
    """Plain text on one line. A handle becomes code, or it would start whoever the request named."""
    line = " ".join(text.replace("`", "'").split())
    line = line if len(line) <= QUOTED_CHARS else line[:QUOTED_CHARS] + "…"
    return re.sub(r"(@[\w@-]*)|[\\*_~|<>\[\]]", lambda found: f"`{found[1]}`" if found[1] else "\\" + found[0], line)


def _leading(job: Job, requests: list[Request]) -> str:
    teams = [passage.text for passage in job.passages if passage.text.startswith("# You lead")]
    if not teams:
        return ""
    if all("delegated" in each.why for each in requests):
        return "That work is back with me. I name nobody, so the chain ends here."
    seats = re.findall(r"^- @(\S+) \(agent\): (.*)", "\n".join(teams), re.MULTILINE)
    tasks = [f"- @{handle}, your part: {_cell(role)}" for handle, role in seats if handle != job.agent]
    return "\n".join(["I lead this team, so I delegate:", "", *tasks]) if tasks else ""
