"""Modals and the Home tab. A view is changed in place, so a person's hold on it stays good."""

from collections.abc import Callable

from bot.fake_slack import blockkit, elements
from bot.fake_slack.records import APP_ID, BOT_ID, TEAM_ID, Json, Refused
from bot.fake_slack.workspace import Workspace

MAX_STACK = 3
DEFAULTS = {
    "private_metadata": "",
    "callback_id": "",
    "external_id": "",
    "clear_on_close": False,
    "notify_on_close": False,
}


class Views:
    def __init__(self, workspace: Workspace, spend_trigger: Callable[[str], str]) -> None:
        self._workspace = workspace
        self._spend_trigger = spend_trigger

    def open(self, args: Json) -> Json:
        view = _build(self._workspace, args["view"], "modal")
        self._workspace.modals[self._spend_trigger(args.get("trigger_id", ""))][:] = [view]
        return self._shown(view)

    def push(self, args: Json) -> Json:
        view = _build(self._workspace, args["view"], "modal")
        _push(self._workspace.modals[self._spend_trigger(args.get("trigger_id", ""))], view)
        return self._shown(view)

    def update(self, args: Json) -> Json:
        key, wanted = ("id", args["view_id"]) if "view_id" in args else ("external_id", args.get("external_id"))
        view = next((view for view in _open_views(self._workspace) if wanted and view[key] == wanted), None)
        if view is None:
            raise Refused("not_found")
        _replace(self._workspace, view, args["view"], args.get("hash"))
        return self._shown(view)

    def publish(self, args: Json) -> Json:
        user = self._workspace.user(args["user_id"]).id
        if home := self._workspace.homes.get(user):
            _replace(self._workspace, home, args["view"], args.get("hash"))
        else:
            self._workspace.homes[user] = _build(self._workspace, args["view"], "home")
        return self._shown(self._workspace.homes[user])

    def _shown(self, view: Json) -> Json:
        self._workspace.changed()
        return {"view": dict(view)}


def after_submission(workspace: Workspace, user: str, view: Json, ack: Json) -> dict[str, str]:
    """Does what the ack asks for. Returns the errors to show, by block id."""
    stack = workspace.modals[user]
    match ack:
        case {"response_action": "errors", "errors": dict(errors)}:
            inputs = {block["block_id"] for block in view["blocks"] if block["type"] == "input"}
            if stray := errors.keys() - inputs:
                raise Refused("invalid_response", f"errors name no input block: {', '.join(sorted(stray))}")
            return dict(errors)
        case {"response_action": "update", "view": given}:
            _replace(workspace, view, given, None)
        case {"response_action": "push", "view": given}:
            _push(stack, _build(workspace, given, "modal"))
        case {"response_action": "clear"}:
            stack.clear()
        case _ if ack:
            raise Refused("invalid_response", "a submission is acked with nothing, or with a response_action")
        case _:
            stack[:] = [other for other in stack if other is not view]
    return {}


def _open_views(workspace: Workspace) -> list[Json]:
    return [*workspace.homes.values(), *(view for stack in workspace.modals.values() for view in stack)]


def _build(workspace: Workspace, given: object, kind: str, old: Json | None = None) -> Json:
    view = DEFAULTS | blockkit.view(given, kind, workspace.new_id)
    if view["external_id"] and any(
        other is not old and other["external_id"] == view["external_id"] for other in _open_views(workspace)
    ):
        raise Refused("duplicate_external_id")
    id = old["id"] if old else workspace.new_id("V")
    view |= {"id": id, "root_view_id": id, "previous_view_id": None, "hash": workspace.new_ts()}
    if old:
        view |= {name: old[name] for name in ("root_view_id", "previous_view_id", "state")}
    return view | {"team_id": TEAM_ID, "app_id": APP_ID, "bot_id": BOT_ID, "state": elements.state_of(view)}


def _replace(workspace: Workspace, view: Json, given: object, hash: str | None) -> None:
    if hash and hash != view["hash"]:
        raise Refused("hash_conflict")
    new = _build(workspace, given, view["type"], view)
    view.clear()
    view.update(new)


def _push(stack: list[Json], view: Json) -> None:
    if not stack:
        raise Refused("not_found", "there is no open modal to push onto")
    if len(stack) >= MAX_STACK:
        raise Refused("push_limit_reached")
    view.update(root_view_id=stack[0]["id"], previous_view_id=stack[-1]["id"])
    stack.append(view)
