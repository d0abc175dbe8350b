"""What this computer remembers of a conversation: the agent's id for it, and what the agent has already read."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from core.domain.jobs import Job, Passage

FAILURES = 2  # in a row; the conversation itself may be at fault, as when it has outgrown its model


class Memory(BaseModel):
    folder: Path
    epoch: int
    session_id: str | None = None
    instructions: str | None = None  # a digest, once the agent has finished a turn
    comments: dict[int, str] = {}  # digests
    total_cost: float = 0
    failures: int = 0

    @classmethod
    def read(cls, path: Path) -> "Memory | None":
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(self.model_dump_json(), encoding="utf-8")
        draft.replace(path)

    def serves(self, job: Job, folder: Path) -> bool:
        return (self.epoch, self.folder) == (job.epoch, folder) and self.failures < FAILURES

    def news(self, job: Job) -> str:
        """The instructions and the prompt, without what the agent has read or written."""
        if self.instructions is None:
            return f"{job.instructions}\n\n{job.prompt()}".strip()
        if self.instructions == _digest(job.instructions):
            return job.prompt(self._knows)
        return f"These instructions replace your earlier ones:\n\n{job.instructions}\n\n{job.prompt(self._knows)}"

    def learn(self, job: Job) -> None:
        self.failures = 0
        self.instructions = _digest(job.instructions)
        self.comments |= {each.comment_id: _digest(each.text) for each in job.passages if each.comment_id is not None}

    def _knows(self, passage: Passage) -> bool:
        return passage.is_own or self.comments.get(passage.comment_id or 0) == _digest(passage.text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
