"""The demo's people, and its configuration: its own agents, beside those of a beckon.toml if there is one."""

from dataclasses import dataclass

from core.config import AccessSetting, AgentConfig, Config, ModelConfig, RemoteConfig, TeamConfig
from core.domain.handles import fold
from core.domain.states import PreviewMode

OWNER, COLLEAGUE, ADMIN, GUEST = "UADA", "UBOB", "UCLEO", "UDEV"
PEOPLE = {OWNER: ("Ada", "owner"), COLLEAGUE: ("Bob", "colleague"), ADMIN: ("Cleo", "admin"), GUEST: ("Dev", "guest")}
FALLBACK_SECONDS = 15
AGENTS = {
    "reviewer": (":mag:", "Reviews changes and plans", "Review for correctness first."),
    "coder": (":hammer:", "Writes code", "Answer with working code."),
    "planner": (":compass:", "Plans work and leads the team", "Break work into small steps."),
    "tester": (":test_tube:", "Writes tests, on Ada's laptop", "List the cases that must be tested."),
    "assistant": (":lock:", "Ada's own: nobody else may run it", "Help Ada with whatever she asks."),
}
TEAM = "delivery"


@dataclass(frozen=True)
class Cast:
    config: Config
    model: ModelConfig | None  # without one, the demo's own agents rehearse
    runtime: str
    laptop: str
    handles: dict[str, str]  # of the demo's own agents and team, which give way to the file's
    real: tuple[str, ...]  # the file's agents that can run on this computer


def assemble(file: Config | None = None, model: ModelConfig | None = None) -> Cast:
    file = file or Config()
    taken = {fold(handle) for handle in (*file.agents, *file.teams)}
    handles = {part: _free(part, taken) for part in (*AGENTS, TEAM)}
    runtime, laptop = (_free(name, set(file.runtimes)) for name in ("model" if model else "rehearsal", "laptop"))
    local = {name: each for name, each in file.runtimes.items() if each.kind != "remote"}
    # Nobody can connect to the demo, so the laptop stands in for the file's remote runtimes.
    runs_on = {name: name if name in local else laptop for name in file.runtimes}
    runtimes = {name: each.model_copy(update=_ownership(each.access)) for name, each in local.items()}
    runtimes[runtime] = model or ModelConfig(kind="model", model="rehearsal")
    agents = {
        handle: each.model_copy(
            update=_ownership(each.access) | {"runtime": runs_on.get(each.runtime or ""), "usergroup": None}
        )
        for handle, each in file.agents.items()
    }
    teams = {handle: _adopted(each, file) for handle, each in file.teams.items()}
    config = Config(
        workspace=file.workspace.model_copy(
            update={"preview": PreviewMode.COUNTDOWN, "preview_seconds": 15, "fallback_seconds": FALLBACK_SECONDS}
        ),
        agents=agents
        | {handles[part]: _agent(part, handles, laptop if part == "tester" else runtime) for part in AGENTS},
        teams=teams | {handles[TEAM]: _team(handles)},
    ).model_copy(update={"runtimes": {**runtimes, laptop: RemoteConfig(kind="remote", owner=OWNER)}})
    real = tuple(handle for handle, each in file.agents.items() if each.runtime in local and not each.archived)
    return Cast(config, model, runtime, laptop, handles, real)


def _free(name: str, taken: set[str]) -> str:
    return _free(f"demo-{name}", taken) if name in taken else name


def _ownership(access: AccessSetting) -> dict[str, object]:
    """The file's member ids belong to a real workspace. Here Ada is every owner, and Bob is everyone listed."""
    return {"owner": OWNER, "access": access if isinstance(access, str) else (COLLEAGUE,)}


def _adopted(team: TeamConfig, file: Config) -> TeamConfig:
    members = {name if name in file.agents else COLLEAGUE: role for name, role in team.members.items()}
    return team.model_copy(update={"owner": OWNER, "members": members, "usergroup": None})


def _agent(part: str, handles: dict[str, str], runtime: str) -> AgentConfig:
    icon, description, instructions = AGENTS[part]
    return AgentConfig(
        name=handles[part].replace("-", " ").capitalize(),
        icon=icon,
        description=description,
        instructions=f"{instructions} Be brief.",
        runtime=runtime,
        owner=OWNER,
        access="owner" if part == "assistant" else "workspace",
    )


def _team(handles: dict[str, str]) -> TeamConfig:
    return TeamConfig(
        name=handles[TEAM].replace("-", " ").capitalize(),
        description="Takes a feature from plan to code",
        leader=handles["planner"],
        members={handles["coder"]: "write the code", COLLEAGUE: "approves releases"},
        instructions="Write no code yourself: delegate it.",
        owner=OWNER,
    )
