"""Lists the Web API methods that the stand-in serves, with their arguments, scopes and rate tiers."""

from dataclasses import dataclass

# Bolt's clients add `team_id` to every call.
ALWAYS_ALLOWED = frozenset({"token", "team_id"})


@dataclass(frozen=True)
class Method:
    """A method needs any one of its `scopes`."""

    tier: int
    scopes: frozenset[str]
    required: frozenset[str]
    optional: frozenset[str]


def _method(tier: int, scopes: str = "", required: str = "", optional: str = "") -> Method:
    return Method(tier, frozenset(scopes.split()), frozenset(required.split()), frozenset(optional.split()))


_CONTENT = "text blocks markdown_text attachments metadata link_names parse as_user"
_PERSONA = "username icon_emoji icon_url"
_READ = "channels:read groups:read im:read mpim:read"
_HISTORY = "channels:history groups:history im:history mpim:history"
_WINDOW = "cursor limit oldest latest inclusive include_all_metadata"
_GROUP = "handle description channels include_count"

METHODS = {
    "apps.connections.open": _method(3),
    "assistant.threads.setStatus": _method(
        5, "chat:write", "channel_id status thread_ts", f"{_PERSONA} loading_messages"
    ),
    "auth.test": _method(5),
    "blocks.validate": _method(5, "", "", "blocks message view"),
    "chat.appendStream": _method(4, "chat:write", "channel markdown_text ts"),
    "chat.delete": _method(3, "chat:write", "channel ts", "as_user"),
    "chat.postEphemeral": _method(4, "chat:write", "channel user", f"{_CONTENT} {_PERSONA} thread_ts"),
    "chat.postMessage": _method(
        5, "chat:write", "channel", f"{_CONTENT} {_PERSONA} thread_ts reply_broadcast mrkdwn unfurl_links unfurl_media"
    ),
    "chat.startStream": _method(
        2, "chat:write", "channel", f"{_PERSONA} markdown_text thread_ts recipient_user_id recipient_team_id"
    ),
    "chat.stopStream": _method(2, "chat:write", "channel ts", "markdown_text blocks metadata"),
    "chat.update": _method(3, "chat:write", "channel ts", _CONTENT),
    "conversations.history": _method(3, _HISTORY, "channel", _WINDOW),
    "conversations.info": _method(3, _READ, "channel", "include_locale include_num_members"),
    "conversations.members": _method(4, _READ, "channel", "cursor limit"),
    "conversations.replies": _method(3, _HISTORY, "channel ts", _WINDOW),
    "files.completeUploadExternal": _method(
        4, "files:write", "files", f"{_PERSONA} channel_id thread_ts initial_comment blocks"
    ),
    "files.getUploadURLExternal": _method(4, "files:write", "filename length", "alt_txt snippet_type"),
    "files.info": _method(4, "files:read", "file"),
    "reactions.add": _method(3, "reactions:write", "channel name timestamp"),
    "reactions.remove": _method(2, "reactions:write", "name", "channel timestamp"),
    "usergroups.create": _method(2, "usergroups:write", "name", _GROUP),
    "usergroups.disable": _method(2, "usergroups:write", "usergroup", "include_count"),
    "usergroups.enable": _method(2, "usergroups:write", "usergroup", "include_count"),
    "usergroups.list": _method(2, "usergroups:read", "", "include_count include_disabled include_users"),
    "usergroups.update": _method(2, "usergroups:write", "usergroup", f"name {_GROUP}"),
    "usergroups.users.list": _method(2, "usergroups:read", "usergroup", "include_disabled"),
    "users.conversations": _method(3, _READ, "", "cursor limit exclude_archived types user"),
    "users.info": _method(4, "users:read", "user", "include_locale"),
    "users.list": _method(2, "users:read", "", "cursor limit include_locale"),
    "views.open": _method(4, "", "view", "trigger_id"),
    "views.publish": _method(4, "", "user_id view", "hash"),
    "views.push": _method(4, "", "view", "trigger_id"),
    "views.update": _method(4, "", "view", "view_id external_id hash"),
}
