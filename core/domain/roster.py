"""All agents, teams and runtimes, as one value that routing can look things up in."""

from collections.abc import Iterable

from core.domain.handles import fold
from core.domain.mentions import Name, spellings
from core.domain.records import AgentOrTeam, Member, RuntimeRecord, Target


class Roster:
    def __init__(
        self, colleagues: Iterable[AgentOrTeam], runtimes: Iterable[RuntimeRecord] = (), owners: Iterable[Member] = ()
    ) -> None:
        self.colleagues = sorted(colleagues, key=lambda each: each.folded)
        self.runtimes = {runtime.id: runtime for runtime in runtimes}
        self.owners = {owner.id: owner for owner in owners}
        self._by_id = {each.id: each for each in self.colleagues}
        self._by_handle = {each.folded: each for each in self.colleagues}
        self._by_group = {
            group: each for each in self.colleagues for group in (each.own_group, each.linked_group) if group
        }

    def __getitem__(self, id: int) -> AgentOrTeam:
        return self._by_id[id]

    def get(self, id: int | None) -> AgentOrTeam | None:
        return self._by_id.get(id or 0)

    def by_handle(self, handle: str) -> AgentOrTeam | None:
        return self._by_handle.get(fold(handle))

    def resolve(self, name: Name) -> AgentOrTeam | None:
        if name.form == "group":
            return self._by_group.get(name.text)
        return next((self._by_handle[word] for word in spellings(name.text) if word in self._by_handle), None)

    def target(self, id: int) -> Target:
        """Who runs when this agent or team is called."""
        leader_id = self[id].leader_id
        return Target(leader_id, id) if leader_id else Target(id)

    def runtime_of(self, agent_id: int) -> RuntimeRecord | None:
        return self.runtimes.get(self[agent_id].runtime or "")


def search(colleagues: Iterable[AgentOrTeam], query: str) -> list[AgentOrTeam]:
    """Those whose handle, name or description holds the query. Handles that begin with it come first."""
    word = fold(query.strip()).removeprefix("@")
    found = (each for each in colleagues if word in fold(f"{each.handle} {each.name} {each.description}"))
    return sorted(found, key=lambda each: not each.folded.startswith(word))
