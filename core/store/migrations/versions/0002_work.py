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
    pass


def _add_columns() -> None:
    pass


def _add_indexes() -> None:
    pass
