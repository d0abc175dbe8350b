"""Runs statements without SQLAlchemy's machinery for each call, which costs more than the database's own work.

SQLAlchemy still compiles each statement, once, and supplies its columns' conversions.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

Statement = sa.Select[*tuple[Any, ...]] | sa.CompoundSelect[*tuple[Any, ...]] | sa.Insert | sa.Update | sa.Delete


@cache
def _dialect(name: str) -> sa.Dialect:
    """Both drivers are given their values by position. No connection is made."""
    if name == "sqlite":
        return sa.create_engine("sqlite://").dialect
    return sa.create_engine("postgresql+psycopg://", paramstyle="numeric_dollar").dialect


class _Prepared:
    def __init__(self, dialect: sa.Dialect, statement: Statement, names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=names)
        self._compiled = compiled
        self._has_lists = any(bind.expanding for bind in compiled.binds.values())  # its SQL depends on their length
        self._constants = {name: value for name, value in compiled.params.items() if not compiled.binds[name].required}
        encoders = {
            name: bind.type.dialect_impl(dialect).bind_processor(dialect) for name, bind in compiled.binds.items()
        }
        self._encoders = {name: encode for name, encode in encoders.items() if encode}
        self._kinds = [column.type.dialect_impl(dialect) for column in statement.exported_columns]
        self._decoders: list[tuple[int, Any]] | None = None

    def run(self, cursor: Any, values: Mapping[str, Any]) -> list[list[Any]]:
        values, encoders = {**self._constants, **values}, self._encoders
        sql, names, dialect = self._compiled.string, self._compiled.positiontup, self._compiled.dialect
        if self._has_lists:
            expanded = self._compiled.construct_expanded_state(dict(values))
            sql, names, values = expanded.statement, list(expanded.positiontup or ()), expanded.parameters
            encoders = {**encoders, **expanded.processors}
        encoded = [encoders[name](values[name]) if name in encoders else values[name] for name in names or ()]
        try:
            cursor.execute(sql, encoded)
            rows = [list(row) for row in cursor.fetchall()] if self._kinds else []
        except dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError.instance(sql, None, error, dialect.loaded_dbapi.Error) from None
        if rows and self._decoders is None:  # PostgreSQL's conversions depend on the types that it answers with
            columns = zip(self._kinds, cursor.description, strict=True)
            decoders = enumerate(kind.result_processor(dialect, column[1]) for kind, column in columns)
            self._decoders = [(number, decode) for number, decode in decoders if decode]
        for number, decode in self._decoders or ():
            for row in rows:
                row[number] = decode(row[number])
        return rows


_prepared: WeakKeyDictionary[Statement, dict[tuple[str, ...], _Prepared]] = WeakKeyDictionary()


def rows(
    connection: sa.Connection, statement: Statement | sa.TextClause, values: Mapping[str, Any]
) -> Sequence[Sequence[Any]]:
    if isinstance(statement, sa.TextClause):  # it does not say what it returns
        result = connection.execute(statement, values)
        return result.all() if result.returns_rows else ()
    name = connection.dialect.name
    variants, key = _prepared.setdefault(statement, {}), (name, *values)
    prepared = variants.get(key) or variants.setdefault(key, _Prepared(_dialect(name), statement, key[1:]))
    return prepared.run(_cursor(connection), values)


def _cursor(connection: sa.Connection) -> Any:
    """Each connection keeps one cursor, because psycopg works out its conversions anew for each."""
    if "cursor" not in connection.info:
        driver: Any = connection.connection.driver_connection
        is_sqlite = connection.dialect.name == "sqlite"
        connection.info["cursor"] = driver.cursor() if is_sqlite else connection.dialect.loaded_dbapi.RawCursor(driver)
    return connection.info["cursor"]
