"""This module finds comments by their words, through the database's full-text index `comment_words`.

On SQLite, triggers keep that index in step with the plain comments, and add a word that names each one's issue.
"""

from collections.abc import Collection

import sqlalchemy as sa

from core.store import Tx

ISSUE_WORD = "\ue000{}"  # nobody types this private character
ISSUES_AS_WORDS = 50  # for more, leaving out the other issues' comments one by one is quicker
NEWEST = 1000

_SQLITE = sa.text(
    "SELECT id FROM comment_words CROSS JOIN comments ON comments.id = comment_words.rowid "
    "WHERE comment_words MATCH :words AND issue_id IN :issue_ids ORDER BY comment_words.rowid DESC LIMIT :count"
).bindparams(sa.bindparam("issue_ids", expanding=True))
_MATCHES = (
    "kind = 'plain' AND issue_id = ANY(:issue_ids) "
    "AND to_tsvector('simple', regexp_replace(left(text, 100000), '[[\\:punct\\:]]', ' ', 'g')) "
    "@@ plainto_tsquery('simple', regexp_replace(:words, '[[\\:punct\\:]]', ' ', 'g'))"
)
# PostgreSQL's index has no order. Common words are found among the newest comments, and rare ones through the index.
_POSTGRESQL = (
    sa.text(
        f"SELECT id FROM (SELECT * FROM comments ORDER BY id DESC LIMIT {NEWEST}) AS newest "
        f"WHERE {_MATCHES} ORDER BY id DESC LIMIT :count"
    ),
    sa.text(
        f"WITH found AS MATERIALIZED (SELECT id FROM comments WHERE {_MATCHES}) "
        "SELECT id FROM found ORDER BY id DESC LIMIT :count"
    ),
)


def find(tx: Tx, words: list[str], issue_ids: Collection[int], count: int) -> list[int]:
    """Returns the ids of the latest stored comments of these issues that hold all the words, whatever their case."""
    values = {"issue_ids": list(issue_ids), "count": count}
    if tx.connection.dialect.name == "sqlite":
        query = " ".join(map(_quoted, words))
        if len(issue_ids) <= ISSUES_AS_WORDS:
            query += f" AND ({' OR '.join(_quoted(ISSUE_WORD.format(id)) for id in issue_ids)})"
        return list(tx.connection.scalars(_SQLITE, values | {"words": query}))
    for statement in _POSTGRESQL:
        if len(found := list(tx.connection.scalars(statement, values | {"words": " ".join(words)}))) == count:
            break
    return found


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'
