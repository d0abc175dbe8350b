"""SQLite's full-text index only notes that words are erased. They leave the file when this module rewrites the index.

On PostgreSQL its own vacuum does that, for the index as for the tables.
"""

import sqlalchemy as sa

from core.domain.records import Workspace
from core.store import Topic, Tx, tables

FEW_COMMENTS = 5000  # their index is rewritten in a few milliseconds
PAGES_PER_STEP = 200
_LAST_COMMENT = sa.select(sa.func.max(tables.comments.c.id))
_OPTIMIZE = sa.text("INSERT INTO comment_words(comment_words) VALUES ('optimize')")
_MERGE = sa.text("INSERT INTO comment_words(comment_words, rank) VALUES ('merge', :pages)")
_CHANGES = sa.text("SELECT total_changes()")


def note_erasure(tx: Tx) -> None:
    """Rewrites a small index at once, and leaves a large one to `rewrite_some`."""
    if tx.connection.dialect.name != "sqlite":
        return
    if (tx.column(_LAST_COMMENT)[0] or 0) <= FEW_COMMENTS:
        tx.connection.execute(_OPTIMIZE)
    else:
        tx.change(tx.get(Workspace, 1), has_erased_words=True)


def rewrite_some(tx: Tx) -> bool:
    """Goes on with a rewriting, or begins one if words have been erased. Returns whether there may be more to do."""
    if tx.connection.dialect.name != "sqlite":
        return False
    before = tx.connection.scalar(_CHANGES)
    tx.connection.execute(_MERGE, {"pages": PAGES_PER_STEP})
    if tx.connection.scalar(_CHANGES) - before < 2:  # this is how SQLite says that it had nothing to merge
        if not (workspace := tx.get(Workspace, 1)).has_erased_words:
            return False
        tx.change(workspace, has_erased_words=False)
        tx.connection.execute(_MERGE, {"pages": -PAGES_PER_STEP})  # a negative number takes in the whole index
    tx.topics.add(Topic.ERASED)
    return True
