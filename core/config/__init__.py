"""The shape of beckon.toml. Keys and choices may be in any case; `core.config.config_file` reads the file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from core.domain import handles, limits
from core.domain.states import Approvers, Merge, PreviewMode

MEMBER_ID = re.compile(r"[UW][A-Z0-9_]{1,20}")


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _lower_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    lowered = {_lower(key): _lower(value) if _lower(key) == "kind" else value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("two keys differ only in case. Keep one of them")
    return lowered


def member_id(value: str) -> str:
    if not MEMBER_ID.fullmatch(value.strip().upper()):
        raise ValueError(
            f'"{value}" is not a member id such as U012AB3CD. '
            'In Slack, open the person\'s profile, then ⋮ and "Copy member ID"'
        )
    return value.strip().upper()


def _access(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(member_id(str(member)) for member in value)
    if _lower(value) not in ("owner", "workspace"):
        raise ValueError(f'{value!r} is not an Access. Use "owner", "workspace" or a list of member ids')
    return _lower(value)


def _variable(name: str) -> str:
    # The value is not repeated: a common slip is to paste the key itself here.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise ValueError("this must be the name of an environment variable, such as OPENAI_API_KEY, never its value")
    if name.upper().startswith(("SLACK_", "BECKON_")):
        raise ValueError(f"{name} is Beckon's own, and is never given to a runtime. Remove it")
    return name


def _url(url: str) -> str:
    if not re.match(r"https?://[^/\s]+", url, re.IGNORECASE):
        raise ValueError("this is not a URL. Write it like http://localhost:11434/v1")
    return url


def _icon(icon: str) -> str:
    if icon.startswith("https://"):
        return icon
    if not re.fullmatch(r":?[a-z0-9_+'-]+:?", icon.lower()):
        raise ValueError(f'"{icon}" is not an icon. Use an emoji\'s name, such as :mag:, or an https:// image address')
    return f":{icon.lower().strip(':')}:"


Lower = BeforeValidator(_lower)
MemberId = Annotated[str, AfterValidator(member_id)]
AccessSetting = Annotated[Literal["owner", "workspace"] | tuple[str, ...], BeforeValidator(_access)]
Variable = Annotated[str, AfterValidator(_variable)]
Handle = Annotated[str, AfterValidator(handles.check)]
Name = Annotated[str, Field(max_length=80)]
Description = Annotated[str, Field(max_length=300)]
Instructions = Annotated[str, Field(max_length=limits.INSTRUCTION_CHARS)]
GroupId = Annotated[str, AfterValidator(str.upper)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, table: Any) -> Any:
        return _lower_keys(table)


class WorkspaceConfig(Section):
    preview: Annotated[PreviewMode, Lower] = PreviewMode.COUNTDOWN
    preview_seconds: float = Field(15, ge=0, le=3600)
    fallback_seconds: float = Field(300, ge=0, le=86_400)
    max_agent_turns: int = Field(20, ge=0)
    merge: Annotated[Merge, Lower] = Merge.ISSUE
    queue_days: float = Field(7, gt=0, le=3650)
    notify_all: bool = True
    autocomplete: bool = False
    runs_per_minute: int = Field(60, ge=0)
    retention_days: int = Field(0, ge=0)
    lease_seconds: float = Field(20, ge=1, le=3600)
    catch_up_seconds: float = Field(300, ge=1, le=86_400)


class _Runtime(Section):
    owner: MemberId | None = None
    access: AccessSetting = "owner"
    approvals: Annotated[Approvers, Lower] = Approvers.OWNER


class ModelConfig(_Runtime):
    kind: Literal["model"]
    provider: Annotated[Literal["openai", "anthropic"], Lower] = "openai"
    model: str = Field(min_length=1)
    base_url: Annotated[str, AfterValidator(_url)] | None = None
    api_key_env: Variable | None = None
    max_tokens: int | None = Field(None, gt=0)
    max_runs: int = Field(20, gt=0)
    silence_seconds: float = Field(300, gt=0)
    access: AccessSetting = "workspace"


class AcpConfig(_Runtime):
    kind: Literal["acp"]
    preset: Annotated[Literal["codex", "claude", "opencode", "gemini"], Lower] | None = None
    command: tuple[str, ...] | None = Field(None, min_length=1)
    workdir: Annotated[Path, AfterValidator(Path.expanduser)] = Path()
    env: tuple[Variable, ...] = ()
    max_runs: int = Field(4, gt=0)
    silence_seconds: float = Field(900, gt=0)

    @model_validator(mode="after")
    def _startable(self) -> Self:
        if not self.preset and not self.command:
            raise ValueError('it does not say what to start. Add preset = "codex", or command = ["my-agent", "--acp"]')
        return self


class RemoteConfig(_Runtime):
    kind: Literal["remote"]


RuntimeConfig = Annotated[
    ModelConfig | AcpConfig | RemoteConfig, Field(discriminator="kind"), BeforeValidator(_lower_keys)
]


class AgentConfig(Section):
    name: Name = ""
    icon: Annotated[str, AfterValidator(_icon)] = ":robot_face:"
    description: Description = ""
    instructions: Instructions = ""
    runtime: Annotated[str, Lower] | None = None
    owner: MemberId | None = None
    access: AccessSetting = "owner"
    usergroup: GroupId | None = None
    archived: bool = False

    @model_validator(mode="after")
    def _someone_may_run_it(self) -> Self:
        if self.access == "owner" and not self.owner:
            raise ValueError('only its owner may run it, but it has none. Add owner = "U…", or access = "workspace"')
        return self


class TeamConfig(Section):
    name: Name = ""
    description: Description = ""
    leader: Handle
    members: dict[str, Description] = {}
    instructions: Instructions = ""
    owner: MemberId | None = None
    usergroup: GroupId | None = None
    archived: bool = False


class Config(Section):
    workspace: WorkspaceConfig = WorkspaceConfig()
    runtimes: Annotated[dict[str, RuntimeConfig], BeforeValidator(_lower_keys)] = {}
    agents: dict[Handle, AgentConfig] = {}
    teams: dict[Handle, TeamConfig] = {}
