"""Runs statements on SQLite without SQLAlchemy's machinery for each call, which costs more than SQLite itself does.

SQLAlchemy still compiles each statement, once, and supplies its columns' conversions.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

Statement = sa.Select[*tuple[Any, ...]] | sa.CompoundSelect[*tuple[Any, ...]] | sa.Insert | sa.Update | sa.Delete
_DIALECT = sa.create_engine("sqlite://").dialect


class _Prepared:
    def __init__(self, statement: Statement, names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=_DIALECT, column_keys=names)
        self._compiled = compiled
        self._has_lists = any(bind.expanding for bind in compiled.binds.values())  # its SQL depends on their length
        self._constants = {name: value for name, value in compiled.params.items() if not compiled.binds[name].required}
        encoders = {
            name: bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT) for name, bind in compiled.binds.items()
        }
        self._encoders = {name: encode for name, encode in encoders.items() if encode}
        kinds = [column.type.dialect_impl(_DIALECT) for column in statement.exported_columns]
        decoders = enumerate(kind.result_processor(_DIALECT, None) for kind in kinds)
        self._decoders = [(number, decode) for number, decode in decoders if decode]

    def run(self, connection: sqlite3.Connection, values: Mapping[str, Any]) -> list[list[Any]]:
        values, encoders = {**self._constants, **values}, self._encoders
        sql, names = self._compiled.string, self._compiled.positiontup
        if self._has_lists:
            expanded = self._compiled.construct_expanded_state(dict(values))
            sql, names, values = expanded.statement, list(expanded.positiontup or ()), expanded.parameters
            encoders = {**encoders, **expanded.processors}
        encoded = [encoders[name](values[name]) if name in encoders else values[name] for name in names or ()]
        try:
            rows = [list(row) for row in connection.execute(sql, encoded).fetchall()]
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from None
        for number, decode in self._decoders:
            for row in rows:
                row[number] = decode(row[number])
        return rows


_prepared: WeakKeyDictionary[Statement, dict[tuple[str, ...], _Prepared]] = WeakKeyDictionary()


def rows(connection: sa.Connection, statement: Statement, values: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
    driver, names = connection.connection.driver_connection, tuple(values)
    if isinstance(driver, sqlite3.Connection):
        by_names = _prepared.setdefault(statement, {})
        prepared = by_names.get(names) or by_names.setdefault(names, _Prepared(statement, names))
        return prepared.run(driver, values)
    result = connection.execute(statement, values)
    return result.all() if result.returns_rows else ()
