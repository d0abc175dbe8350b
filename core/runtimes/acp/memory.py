"""This computer remembers, of each conversation, the agent's id for it and what the agent has already read."""

from pathlib import Path

from pydantic import ValidationError

from core.domain.jobs import Job
from core.runtimes.acp.checkout_state import write_whole
from core.runtimes.read_so_far import ReadSoFar

FAILURES = 2  # in a row; the conversation itself may be at fault, as when it has outgrown its model


class Memory(ReadSoFar):
    folder: Path
    epoch: int
    session_id: str | None = None
    total_cost: float = 0
    failures: int = 0
    is_in_sandbox: bool = False  # the agent's newest transcript is in the sandbox's home, and not in the account's

    @classmethod
    def read(cls, path: Path) -> "Memory | None":
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, path: Path) -> None:
        write_whole(path, self.model_dump_json())

    def serves(self, job: Job, folder: Path) -> bool:
        return (self.epoch, self.folder) == (job.epoch, folder) and self.failures < FAILURES

    def learn(self, job: Job) -> None:
        super().learn(job)
        self.failures = 0
