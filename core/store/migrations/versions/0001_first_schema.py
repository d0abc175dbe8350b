"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _table(name: str, id: Any, required: dict[str, Any], optional: dict[str, Any], numbered: bool = False) -> None:
    columns = [sa.Column(column, kind, nullable=column in optional) for column, kind in (required | optional).items()]
    key = sa.Column("id", id, primary_key=True, autoincrement=numbered)
    op.create_table(name, key, *columns, sqlite_autoincrement=numbered)


def _index(name: str, table: str, columns: list[str], unique: bool = False, where: str | None = None) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    _table(
        "workspace",
        NUMBER,
        {"roster_version": sa.Text, "horizon": sa.Double, "deliverer": sa.Text, "deliverer_until": sa.Double},
        {},
    )
    _table(
        "members",
        sa.Text,
        {
            "name": sa.Text,
            "is_full": sa.Boolean,
            "is_admin": sa.Boolean,
            "is_active": sa.Boolean,
            "minute": NUMBER,
            "runs_this_minute": NUMBER,
        },
        {"preview": sa.Text},
    )
    _table(
        "colleagues",
        NUMBER,
        {
            "handle": sa.Text,
            "folded": sa.Text,
            "name": sa.Text,
            "icon": sa.Text,
            "description": sa.Text,
            "instructions": sa.Text,
            "access": sa.Text,
            "seats": sa.Text,
            "archived": sa.Boolean,
            "from_file": sa.Boolean,
        },
        {"owner": sa.Text, "runtime": sa.Text, "leader_id": NUMBER, "linked_group": sa.Text, "own_group": sa.Text},
        numbered=True,
    )
    _index("one_colleague_per_handle", "colleagues", ["folded"], unique=True)
    _table(
        "changes",
        NUMBER,
        {"colleague_id": NUMBER, "at": sa.Double, "access": sa.Text},
        {"member_id": sa.Text, "owner": sa.Text},
        numbered=True,
    )
    _index("changes_of_colleague", "changes", ["colleague_id"])
    _table(
        "runtimes",
        sa.Text,
        {"kind": sa.Text, "access": sa.Text, "approvals": sa.Text, "online": sa.Boolean},
        {"owner": sa.Text, "problem": sa.Text, "token_hash": sa.Text},
    )
    _table("workers", sa.Text, {"runtime": sa.Text, "lease_until": sa.Double}, {})
    _table(
        "issues",
        NUMBER,
        {
            "channel": sa.Text,
            "name": sa.Text,
            "topic": sa.Text,
            "purpose": sa.Text,
            "is_private": sa.Boolean,
            "is_known": sa.Boolean,
            "is_closed": sa.Boolean,
            "since": sa.Double,
            "joined_at": sa.Double,
            "read_until": sa.Double,
            "status": sa.Text,
        },
        {
            "dm_with": sa.Text,
            "assignee_id": NUMBER,
            "assignee_member": sa.Text,
            "preview": sa.Text,
            "merge": sa.Text,
            "fallback_seconds": sa.Double,
        },
        numbered=True,
    )
    _index("one_issue_per_channel", "issues", ["channel"], unique=True)
    _table(
        "discussions",
        NUMBER,
        {
            "issue_id": NUMBER,
            "ts": sa.Text,
            "is_known": sa.Boolean,
            "is_muted": sa.Boolean,
            "agent_turns": NUMBER,
            "leaders": sa.Text,
            "no_preview_for": sa.Text,
        },
        {},
        numbered=True,
    )
    _index("one_discussion_per_thread", "discussions", ["issue_id", "ts"], unique=True)
    _table(
        "comments",
        NUMBER,
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "more_ts": sa.Text,
            "position": sa.BigInteger,
            "version": sa.BigInteger,
            "state": sa.Text,
            "kind": sa.Text,
            "text": sa.Text,
            "mentions": sa.Text,
            "uploads": sa.Text,
        },
        {
            "ts": sa.Text,
            "member_id": sa.Text,
            "agent_id": NUMBER,
            "app_name": sa.Text,
            "draft_id": NUMBER,
            "run_id": NUMBER,
            "standing": sa.Text,
            "rule": sa.Text,
        },
        numbered=True,
    )
    _index("answers_in_order", "comments", ["discussion_id", "position"], where="agent_id IS NOT NULL")
    _index("answers_of_run", "comments", ["run_id"], where="run_id IS NOT NULL")
    _index("comments_in_order", "comments", ["discussion_id", "position"])
    _index("one_comment_per_message", "comments", ["issue_id", "ts"], unique=True)
    _index("pending_comments", "comments", ["discussion_id", "position"], where="state = 'pending'")
    _table(
        "drafts",
        NUMBER,
        {
            "issue_id": NUMBER,
            "member_id": sa.Text,
            "markup": sa.Text,
            "text": sa.Text,
            "kind": sa.Text,
            "mentions": sa.Text,
            "ticks": sa.Text,
            "wants_fallback": sa.Boolean,
            "is_sent": sa.Boolean,
        },
        {
            "discussion_id": NUMBER,
            "replied_to": NUMBER,
            "assignee_id": NUMBER,
            "comment_id": NUMBER,
            "due_at": sa.Double,
        },
        numbered=True,
    )
    _index("drafts_due", "drafts", ["due_at"], where="due_at IS NOT NULL")
    _table(
        "previews",
        NUMBER,
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "in_thread": sa.Boolean,
            "member_id": sa.Text,
            "state": sa.Text,
            "mode": sa.Text,
            "is_late": sa.Boolean,
            "is_assignment": sa.Boolean,
            "created_at": sa.Double,
            "reminded": sa.Boolean,
        },
        {"starts_at": sa.Double, "due_at": sa.Double},
        numbered=True,
    )
    _index("previews_due", "previews", ["due_at"], where="due_at IS NOT NULL")
    _index("previews_of_member", "previews", ["member_id", "state", "issue_id"])
    _table(
        "triggers",
        NUMBER,
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "comment_id": NUMBER,
            "position": sa.BigInteger,
            "agent_id": NUMBER,
            "source": sa.Text,
            "named": sa.Boolean,
            "acts_for": sa.Text,
            "delegated_by": sa.Text,
            "watches": NUMBER,
            "reports_on": NUMBER,
            "state": sa.Text,
            "fell_silent": sa.Boolean,
        },
        {"team_id": NUMBER, "cause": sa.Text, "preview_id": NUMBER, "run_id": NUMBER, "due_at": sa.Double},
        numbered=True,
    )
    _index("fallbacks_of_discussion", "triggers", ["discussion_id", "watches", "state"])
    _index(
        "one_trigger_per_comment_and_agent",
        "triggers",
        ["comment_id", "agent_id", "watches", "reports_on"],
        unique=True,
    )
    _index("triggers_due", "triggers", ["due_at"], where="due_at IS NOT NULL")
    _index("triggers_in_order", "triggers", ["discussion_id", "position"])
    _index("triggers_of_preview", "triggers", ["preview_id"], where="preview_id IS NOT NULL")
    _index("triggers_of_run", "triggers", ["run_id"], where="run_id IS NOT NULL")
    _table(
        "runs",
        NUMBER,
        {
            "issue_id": NUMBER,
            "agent_id": NUMBER,
            "scope": NUMBER,
            "discussions": sa.Text,
            "requesters": sa.Text,
            "runtime": sa.Text,
            "state": sa.Text,
            "created_at": sa.Double,
            "usage": sa.Text,
            "steps": sa.Text,
            "skipped": sa.Text,
            "is_second_try": sa.Boolean,
            "all_tools_allowed": sa.Boolean,
            "has_line": sa.Boolean,
            "line_pinged": sa.Boolean,
        },
        {
            "worker": sa.Text,
            "started_at": sa.Double,
            "ended_at": sa.Double,
            "progress": sa.Text,
            "cause": sa.Text,
            "failure": sa.Text,
            "stopped_by": sa.Text,
            "retried_as": NUMBER,
            "line_ts": sa.Text,
            "due_at": sa.Double,
        },
        numbered=True,
    )
    _index("one_running_run", "runs", ["issue_id", "agent_id", "scope"], unique=True, where="state = 'running'")
    _index("one_waiting_run", "runs", ["issue_id", "agent_id", "scope"], unique=True, where="state = 'waiting'")
    _index("runs_by_state", "runs", ["state", "runtime"])
    _index("runs_due", "runs", ["due_at"], where="due_at IS NOT NULL")
    _index("runs_of_issue", "runs", ["issue_id"])
    _table(
        "conversations",
        NUMBER,
        {"issue_id": NUMBER, "agent_id": NUMBER, "scope": NUMBER, "name": sa.Text, "epoch": NUMBER},
        {},
        numbered=True,
    )
    _index("one_conversation_per_scope", "conversations", ["issue_id", "agent_id", "scope"], unique=True)
    _table(
        "prompts", NUMBER, {"issue_id": NUMBER, "conversation_id": NUMBER, "created_at": sa.Double, "job": sa.Text}, {}
    )
    _index("prompts_of_issue", "prompts", ["issue_id", "created_at"])
    _table(
        "approvals",
        NUMBER,
        {
            "issue_id": NUMBER,
            "run_id": NUMBER,
            "request_id": sa.Text,
            "title": sa.Text,
            "detail": sa.Text,
            "state": sa.Text,
        },
        {"decided_by": sa.Text, "ts": sa.Text, "due_at": sa.Double},
        numbered=True,
    )
    _index("approvals_due", "approvals", ["due_at"], where="due_at IS NOT NULL")
    _index("one_approval_per_request", "approvals", ["run_id", "request_id"], unique=True)
    _table("handed_files", NUMBER, {"name": sa.Text, "content": sa.LargeBinary}, {}, numbered=True)
    _table(
        "outbox",
        NUMBER,
        {
            "key": sa.Text,
            "lane": sa.Text,
            "kind": sa.Text,
            "about": NUMBER,
            "details": sa.Text,
            "created_at": sa.Double,
            "parts_sent": NUMBER,
        },
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "member_id": sa.Text,
            "notice": sa.Text,
            "sent_to": sa.Text,
            "sent_in": sa.Text,
        },
        numbered=True,
    )
    _index("letters_in_order", "outbox", ["lane", "id"])
    _index("one_letter_per_key", "outbox", ["key"], unique=True)
    _table("told", sa.Text, {"at": sa.Double}, {})
