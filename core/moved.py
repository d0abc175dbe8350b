"""Keeps the import paths and names of earlier releases working. An old name gives the very object of its new one."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_loader
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Each module or package that moved, and where to.
MODULES = {
    "bot.catch_up": "bot.inbound.catch_up",
    "bot.connection": "bot.inbound.connection",
    "bot.delivery": "bot.outbound.delivery",
    "bot.directory": "bot.inbound.lookups",
    "bot.files": "bot.inbound.downloads",
    "bot.letters": "bot.outbound.render",
    "bot.messages": "bot.inbound.messages",
    "bot.sandbox": "bot.fake_slack",
    "bot.screens": "bot.outbound.view_updater",
    "bot.sheets": "bot.presenters",
    "bot.user_groups": "bot.outbound.user_groups",
    "core.access": "core.domain.access",
    "core.agents": "core.admin.agents",
    "core.answers": "core.execution.answers",
    "core.approvals": "core.queueing.approvals",
    "core.assignment": "core.admin.issue_settings",
    "core.attachments": "core.domain.attachments",
    "core.channels": "core.inbound.channels",
    "core.claims": "core.execution.claims",
    "core.colleagues": "core.admin.roster_sync",
    "core.comments": "core.inbound.comments",
    "core.config_file": "core.config.config_file",
    "core.desk": "core.execution.job_source",
    "core.direct": "core.inbound.direct_messages",
    "core.dispatch": "core.inbound.dispatch",
    "core.drafts": "core.inbound.drafts",
    "core.errors": "core.domain.errors",
    "core.fallbacks": "core.queueing.fallbacks",
    "core.handles": "core.domain.handles",
    "core.handoffs": "core.queueing.handoffs",
    "core.intake": "core.inbound.intake",
    "core.limits": "core.domain.limits",
    "core.markdown": "core.domain.markdown",
    "core.members": "core.inbound.members",
    "core.mentions": "core.domain.mentions",
    "core.model": "core.domain.records",
    "core.notices": "core.domain.notices",
    "core.outlook": "core.reports.trigger_rows",
    "core.overview": "core.reports.overview",
    "core.passages": "core.execution.prompt_text",
    "core.previews": "core.queueing.previews",
    "core.prompts": "core.execution.prompts",
    "core.queue": "core.queueing.queue",
    "core.receipts": "core.inbound.after_delivery",
    "core.roster": "core.domain.roster",
    "core.routing": "core.domain.routing",
    "core.runs": "core.queueing.runs",
    "core.runtimes.acp.keeper": "core.runtimes.acp.supervisor",
    "core.runtimes.model_client": "core.runtimes.model.client",
    "core.runtimes.model_failures": "core.runtimes.model.failures",
    "core.runtimes.model_request": "core.runtimes.model.request",
    "core.states": "core.domain.states",
    "core.teams": "core.admin.teams",
    "core.thread_commands": "core.inbound.thread_commands",
}
# For each of today's modules, the names that it has lost. A new name has `module:` before it if it is elsewhere.
NAMES = {
    "bot.fake_slack": {"Sandbox": "FakeSlack"},
    "bot.fake_slack.server": {"Sandbox": "FakeSlack"},
    "bot.inbound.lookups": {
        "Directory": "Lookups",
        "Lookups.meet": "ensure_members",
        "Lookups.visit": "ensure_channel",
    },
    "bot.listeners": {"Services.meet": "ensure_known"},
    "bot.outbound.view_updater": {"Screens": "ViewUpdater"},
    "bot.views.runs": {
        "approval": "bot.views.approvals:approval",
        "approval_buttons": "bot.views.approvals:approval_buttons",
    },
    "core.config": {
        "Approvers": "core.domain.states:Approvers",
        "Lower": "core.config.values:Lower",
        "Variable": "core.config.values:Variable",
    },
    "core.domain.records": {
        "Change": "AccessChange",
        "Colleague": "AgentOrTeam",
        "Letter": "OutboxEntry",
        "LetterKind": "OutboxKind",
        "Runtime": "RuntimeRecord",
        "Seat": "TeamMember",
        "Standing": "ThreadState",
        "Told": "Throttle",
        "Worker": "WorkerLease",
    },
    "core.execution.job_source": {"StoreDesk": "StoreJobSource"},
    "core.execution.prompt_text": {"Writer": "PromptBuilder"},
    "core.inbound.channels": {"deleted": "erase", "joined": "record_join", "left": "record_leave"},
    "core.inbound.dispatch": {"edited": "route_edit", "pending": "route_pending"},
    "core.inbound.drafts": {"posted": "route_posted"},
    "core.inbound.intake": {"strangers": "unknown_members", "unknowns": "route_and_list_unknowns"},
    "core.issues": {"standing": "thread_state"},
    "core.outbox": {
        "may_say_again": "reset_throttle",
        "not_said_within": "take_turn_to_say",
        "say": "to_thread",
        "whisper": "to_member",
        "write_to": "to_dm",
    },
    "core.queueing.fallbacks": {"heard": "cancel_as_answered"},
    "core.queueing.previews": {"shown": "start_countdown"},
    "core.reports.trigger_rows": {"Line": "TriggerRow", "lines": "read"},
    "core.runtimes.protocol": {
        "Desk": "JobSource",
        "DeskRefusal": "JobSourceRefusal",
        "DeskUnreachable": "JobSourceUnreachable",
        "Link": "RunContext",
        "Passage": "core.domain.jobs:Passage",
        "PlanItem": "core.domain.jobs:PlanItem",
    },
    "core.runtimes.remote": {"RemoteDesk": "RemoteJobSource"},
}


class Finder:
    """Tells Python's import system about the two tables."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if name in MODULES or parent in MODULES:
            return spec_from_loader(name, _Alias(name, MODULES.get(name) or f"{MODULES[parent]}.{last}"))
        if name in NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
            return spec
        return None


class _Alias(SourceFileLoader):
    """Loads an old module by handing over the new one, whose name is its `path`."""

    def is_package(self, fullname: str) -> bool:
        return False

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(self.path)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        names = NAMES[self.name]

        def old_name(name: str) -> Any:
            if name not in names:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return resolve_name(names[name]) if ":" in names[name] else getattr(module, names[name])

        vars(module)["__getattr__"] = old_name
        for old, new in names.items():
            owner, _, method = old.rpartition(".")
            if owner:
                setattr(getattr(module, owner), method, getattr(getattr(module, owner), new))
