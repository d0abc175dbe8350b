"""Adds the tables, columns and indexes of release 0.2. The next revision fills them from the rows of release 0.1."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _table(name: str, id: Any, required: dict[str, Any], optional: dict[str, Any], numbered: bool = False) -> None:
    columns = [sa.Column(column, kind, nullable=column in optional) for column, kind in (required | optional).items()]
    key = sa.Column("id", id, primary_key=True, autoincrement=numbered)
    op.create_table(name, key, *columns, sqlite_autoincrement=numbered)


def _index(name: str, table: str, columns: list[str], unique: bool = False, where: str | None = None) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _column(table: str, name: str, kind: Any, default: Any = None) -> None:
    """Adds a column. Existing rows get the default or, without one, NULL."""
    op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))


def upgrade() -> None:
    _add_tables()
    _add_columns()
    _add_indexes()


def _add_tables() -> None:
    _table(
        "listed_groups", sa.Text, {"handle": sa.Text, "members": sa.Text, "read_at": sa.Double}, {"problem": sa.Text}
    )
    _table(
        "ledger",
        NUMBER,
        {
            "run_id": NUMBER,
            "issue_id": NUMBER,
            "agent_id": NUMBER,
            "member_id": sa.Text,
            "at": sa.Double,
            "input_tokens": NUMBER,
            "output_tokens": NUMBER,
        },
        {"cost_usd": sa.Double, "due_at": sa.Double},
        numbered=True,
    )
    _table(
        "channel_instructions",
        NUMBER,
        {"issue_id": NUMBER, "comment_id": NUMBER, "ts": sa.Text, "member_id": sa.Text, "text": sa.Text},
        {},
        numbered=True,
    )
    _table(
        "requests",
        NUMBER,
        {
            "issue_id": NUMBER,
            "run_id": NUMBER,
            "discussion_id": NUMBER,
            "requesters": sa.Text,
            "speakers": sa.Text,
            "is_folded": sa.Boolean,
            "line_pinged": sa.Boolean,
        },
        {"passed_to": NUMBER, "line_ts": sa.Text},
        numbered=True,
    )
    _table("requesters", NUMBER, {"run_id": NUMBER, "member_id": sa.Text}, {}, numbered=True)
    _table(
        "tools",
        sa.Text,
        {
            "access": sa.Text,
            "approvals": sa.Text,
            "approvers": sa.Text,
            "ask": sa.Text,
            "allow": sa.Text,
            "hosts": sa.Text,
        },
        {},
    )
    _table(
        "thread_allowances",
        NUMBER,
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "agent_id": NUMBER,
            "runtime": sa.Text,
            "server": sa.Text,
            "tool": sa.Text,
            "requesters": sa.Text,
            "allowed_by": sa.Text,
        },
        {"due_at": sa.Double},
        numbered=True,
    )
    _table(
        "effects",
        NUMBER,
        {
            "issue_id": NUMBER,
            "run_id": NUMBER,
            "agent_id": NUMBER,
            "call_id": sa.Text,
            "tool": sa.Text,
            "arguments": sa.Text,
        },
        {"outcome": sa.Text},
        numbered=True,
    )
    _table(
        "automations",
        NUMBER,
        {
            "issue_id": NUMBER,
            "kind": sa.Text,
            "state": sa.Text,
            "owner": sa.Text,
            "targets": sa.Text,
            "created_at": sa.Double,
            "paused_for": sa.Text,
            "failures": NUMBER,
            "markup": sa.Text,
            "text": sa.Text,
            "mentions": sa.Text,
            "cron": sa.Text,
            "every_seconds": NUMBER,
            "zone": sa.Text,
            "acts_for": sa.Text,
            "delegated_by": sa.Text,
            "app": sa.Text,
            "app_name": sa.Text,
            "words": sa.Text,
            "per_hour": NUMBER,
            "starts": sa.Text,
        },
        {
            "name": sa.Text,
            "last_at": sa.Double,
            "last_comment_id": NUMBER,
            "due_at": sa.Double,
            "last_draft_id": NUMBER,
            "read_until": sa.Double,
            "discussion_id": NUMBER,
            "comment_id": NUMBER,
            "run_id": NUMBER,
        },
        numbered=True,
    )
    _table("excerpts", NUMBER, {"comment_id": NUMBER, "digest": sa.Text, "passage": sa.Text}, {}, numbered=True)
    _table(
        "branches",
        NUMBER,
        {
            "issue_id": NUMBER,
            "place": sa.Text,
            "name": sa.Text,
            "agent_id": NUMBER,
            "merge_scope": NUMBER,
            "scopes": sa.Text,
            "discussions": sa.Text,
            "is_shared": sa.Boolean,
            "is_sandboxed": sa.Boolean,
            "is_for_fallback": sa.Boolean,
            "contributors": sa.Text,
            "unreported": sa.Text,
        },
        {"published_tree": sa.Text, "address": sa.Text},
        numbered=True,
    )
    _table(
        "code_changes",
        NUMBER,
        {
            "issue_id": NUMBER,
            "branch_id": NUMBER,
            "run_id": NUMBER,
            "setup": sa.Text,
            "tree": sa.Text,
            "file_count": NUMBER,
            "added": NUMBER,
            "removed": NUMBER,
            "summary": sa.Text,
            "patch": sa.Text,
            "is_redrawn": sa.Boolean,
        },
        {},
        numbered=True,
    )
    _table(
        "publications",
        NUMBER,
        {
            "issue_id": NUMBER,
            "discussion_id": NUMBER,
            "branch_id": NUMBER,
            "change_id": NUMBER,
            "member_id": sa.Text,
            "runtime": sa.Text,
            "created_at": sa.Double,
        },
        {"worker": sa.Text, "due_at": sa.Double},
        numbered=True,
    )
    _table("reloads", NUMBER, {"answers": NUMBER, "bot": sa.Text}, {"problem": sa.Text}, numbered=True)
    op.create_table(
        "readings",
        sa.Column("run_id", NUMBER, primary_key=True, autoincrement=False),
        sa.Column("comment_id", NUMBER, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )


def _add_columns() -> None:
    _column("workspace", "has_erased_words", sa.Boolean, sa.false())
    _column("workspace", "is_caught_up", sa.Boolean, sa.false())
    _column("workspace", "checked_at", sa.Double, "0")
    _column("members", "time_zone", sa.Text, "")
    _column("members", "is_bot", sa.Boolean, sa.false())
    _column("members", "refused_after", NUMBER)
    _column("colleagues", "tools", sa.Text, "[]")
    _column("colleagues", "monthly_usd", sa.Double)
    _column("runtimes", "code", sa.Text)
    _column("runtimes", "approvers", sa.Text, "[]")
    _column("runtimes", "wire_version", NUMBER, "0")
    _column("runtimes", "tool_problems", sa.Text, "{}")
    _column("workers", "wire_version", NUMBER, "1")
    _column("issues", "is_deleted", sa.Boolean, sa.false())
    _column("discussions", "is_stale", sa.Boolean, sa.false())
    _column("discussions", "pause_ts", sa.Text)
    _column("comments", "is_by_tool", sa.Boolean, sa.false())
    _column("comments", "is_edited", sa.Boolean, sa.false())
    _column("comments", "link_previews", sa.Text, "")
    _column("comments", "app_ids", sa.Text, "[]")
    _column("drafts", "automation_id", NUMBER)
    _column("drafts", "scheduled_for", sa.Double)
    _column("drafts", "reads_since", sa.Double)
    _column("drafts", "repeats", sa.Text, "[]")
    _column("previews", "is_by_tool", sa.Boolean, sa.false())
    _column("previews", "options", sa.Text, "[]")
    _column("triggers", "dropped_for", sa.Text)
    _column("triggers", "is_edited_out", sa.Boolean, sa.false())
    _column("triggers", "tried_in", sa.Text, "[]")
    _column("triggers", "automation_id", NUMBER)
    _column("triggers", "warned_of", sa.Text, "[]")
    _column("runs", "read_deleted", sa.Boolean, sa.false())
    _column("runs", "branch_id", NUMBER, "0")
    _column("runs", "has_effects", sa.Boolean, sa.false())
    _column("runs", "line_drawn_at", sa.Double, "0")
    _column("runs", "has_shown_words", sa.Boolean, sa.false())
    _column("runs", "turn", NUMBER, "0")
    _column("conversations", "runtime_state", sa.Text, "")
    _column("prompts", "excerpts", sa.Text, "[]")
    _column("approvals", "server", sa.Text, "")
    _column("approvals", "tool", sa.Text, "")
    _column("approvals", "direct_ts", sa.Text, "{}")
    _column("outbox", "run_id", NUMBER)


def _add_indexes() -> None:
    _index("ledger_due", "ledger", ["due_at"], where="due_at IS NOT NULL")
    _index("ledger_in_order", "ledger", ["at", "agent_id", "member_id", "cost_usd"])
    _index("one_share_per_run_and_member", "ledger", ["run_id", "member_id"], unique=True)
    _index("stale_discussions", "discussions", ["id"], where="is_stale")
    _index("comments_with_files", "comments", ["discussion_id", "position"], where="uploads != '[]'")
    _index("one_instruction_per_message", "channel_instructions", ["issue_id", "ts"], unique=True)
    _index("one_request_per_run_and_discussion", "requests", ["run_id", "discussion_id"], unique=True)
    _index("requests_of_discussion", "requests", ["discussion_id"])
    _index("one_requester_per_run_and_member", "requesters", ["run_id", "member_id"], unique=True)
    _index("runs_of_member", "requesters", ["member_id", "run_id"])
    _index("allowances_of_discussion", "thread_allowances", ["discussion_id", "agent_id"])
    _index("thread_allowances_due", "thread_allowances", ["due_at"], where="due_at IS NOT NULL")
    _index("effects_of_agent", "effects", ["issue_id", "agent_id"])
    _index("one_effect_per_call", "effects", ["run_id", "call_id"], unique=True)
    _index("automations_due", "automations", ["due_at"], where="due_at IS NOT NULL")
    _index("automations_of_issue", "automations", ["issue_id", "kind", "state"])
    _index("automations_of_owner", "automations", ["owner", "state"])
    _index("one_automation_per_name", "automations", ["kind", "name"], unique=True, where="name IS NOT NULL")
    _index("excerpts_of_comment", "excerpts", ["comment_id"])
    _index("branches_of_scope", "branches", ["issue_id", "merge_scope"])
    _index("changes_of_branch", "code_changes", ["branch_id", "id"])
    _index("changes_of_run", "code_changes", ["run_id"])
    _index("one_publication_per_branch", "publications", ["branch_id"], unique=True)
    _index("publications_due", "publications", ["due_at"], where="due_at IS NOT NULL")
    _index("publications_of_runtime", "publications", ["runtime"])
    _index("readers_of_comment", "readings", ["comment_id"])
