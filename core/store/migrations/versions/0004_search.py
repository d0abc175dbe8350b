"""Indexes the words of comments, for the built-in tool that searches Slack."""

from alembic import op

revision = "0004"
down_revision = "0003"

POSTGRES = """
CREATE INDEX comment_words ON comments
USING gin (to_tsvector('simple', regexp_replace(left(text, 100000), '[[:punct:]]', ' ', 'g'))) WHERE kind = 'plain'
"""
# The last word of each entry names its channel, so that a search of one channel is quick.
WORDS = "{0}.id, {0}.text || ' ' || char(57344) || {0}.issue_id"
IS_READABLE = "{0}.kind = 'plain' AND {0}.text != ''"
INTO = "INSERT INTO comment_words(rowid, words)"
ADD = f"{INTO} SELECT {WORDS} WHERE {IS_READABLE};".format("new")
REMOVE = f"INSERT INTO comment_words(comment_words, rowid, words) SELECT 'delete', {WORDS} WHERE {IS_READABLE};".format(
    "old"
)
# A later migration that makes the table of comments anew must make these triggers again.
SQLITE = (
    "CREATE VIRTUAL TABLE comment_words USING fts5(words, content='')",
    f"CREATE TRIGGER comment_words_added AFTER INSERT ON comments BEGIN {ADD} END",
    f"CREATE TRIGGER comment_words_removed AFTER DELETE ON comments BEGIN {REMOVE} END",
    "CREATE TRIGGER comment_words_changed AFTER UPDATE OF text, kind ON comments "
    f"WHEN old.text != new.text OR old.kind != new.kind BEGIN {REMOVE} {ADD} END",
    f"{INTO} SELECT {WORDS} FROM comments WHERE {IS_READABLE}".format("comments"),
)


def upgrade() -> None:
    connection = op.get_bind()
    for statement in SQLITE if connection.dialect.name == "sqlite" else [POSTGRES]:
        connection.exec_driver_sql(statement)
