"""Makes the index of answers anew, so that finding a thread's last answer does not read the whole thread.

Of two indexes on the same columns SQLite takes the newer, even if the older is the smaller. So a later migration that
makes `comments_in_order` anew must do the same for the partial indexes of comments afterwards.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        op.drop_index("answers_in_order")
        is_answer = sa.text("agent_id IS NOT NULL")
        op.create_index("answers_in_order", "comments", ["discussion_id", "position"], sqlite_where=is_answer)
