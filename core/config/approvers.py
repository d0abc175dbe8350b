"""The key `approvals` of a runtime or a tool says who answers its requests: a choice, or people and user groups."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator

from core.config.values import member_or_group_id
from core.domain.states import Approvers


def _approvals(value: Any) -> Any:
    if isinstance(value, list | tuple):
        with suppress(ValueError):
            if listed := tuple(dict.fromkeys(member_or_group_id(str(each)) for each in value)):
                return listed
        raise ValueError('this must list ids of people or user groups, like ["U012AB3CD", "S0614TZR7"]')
    if (choice := str(value).strip().lower()) not in tuple(Approvers):
        raise ValueError("this must be 'owner', 'requester' or 'auto', or a list of ids of people and user groups")
    return Approvers(choice)


ApprovalsSetting = Annotated[Approvers | tuple[str, ...], BeforeValidator(_approvals)]


def stored_as(setting: Approvers | tuple[str, ...]) -> dict[str, Any]:
    """Returns the fields `approvals` and `approvers` of a runtime's or a tool's record."""
    if isinstance(setting, tuple):
        return {"approvals": Approvers.OWNER, "approvers": setting}
    return {"approvals": setting, "approvers": ()}
