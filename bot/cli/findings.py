"""A finding is one line that `beckon doctor` prints."""

from dataclasses import dataclass
from functools import partial

from bot.cli.tables import printable

FAULT = "FAIL"


@dataclass(frozen=True)
class Finding:
    verdict: str
    subject: str
    detail: str | Exception

    @property
    def is_fault(self) -> bool:
        return self.verdict == FAULT

    def __str__(self) -> str:
        return printable(f"{self.verdict:<5} {self.subject}: {self.detail}").replace("\n", "\n      ")


fine = partial(Finding, "ok")
note = partial(Finding, "note")
fault = partial(Finding, FAULT)
