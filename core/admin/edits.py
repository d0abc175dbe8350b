"""An edit of a list says what was added and removed, so it leaves alone what someone else has changed meanwhile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class ListEdit:
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @classmethod
    def between(cls, before: Sequence[str], after: Sequence[str]) -> Self:
        return cls(tuple(id for id in after if id not in before), tuple(id for id in before if id not in after))

    def __add__(self, other: Self) -> "ListEdit":
        return ListEdit(self.added + other.added, self.removed + other.removed)

    def applied_to(self, current: Iterable[str]) -> tuple[str, ...]:
        return tuple(id for id in dict.fromkeys([*current, *self.added]) if id not in self.removed)
