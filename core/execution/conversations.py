"""Answers the calls of `core.runtimes.conversation_calls`."""

from core.domain.records import Comment, Conversation, Discussion, Issue, Prompt, Run
from core.queueing import queue
from core.runtimes.conversation_calls import Asker, KeepState, Origin, ReadOrigin, RecallState
from core.store import Tx


def read_origin(tx: Tx, run: Run, call: ReadOrigin) -> Origin:
    issue = tx.get(Issue, run.issue_id)
    comments = [tx.get(Comment, id) for id in dict.fromkeys(each.comment_id for each in queue.triggers_of(tx, run))]
    return Origin(
        requesters=tuple(Asker(each.id, each.name) for each in tx.members(run.requesters)),
        channel_id=issue.channel,
        channel_name=issue.name,
        thread_ts=tx.get(Discussion, run.discussions[-1]).ts,
        request="\n\n".join(each.text for each in comments if each.is_readable),
    )


def recall_state(tx: Tx, run: Run, call: RecallState) -> str:
    return _conversation(tx, run).runtime_state


def keep_state(tx: Tx, run: Run, call: KeepState) -> None:
    tx.change(_conversation(tx, run), runtime_state=call.state)


def _conversation(tx: Tx, run: Run) -> Conversation:
    return tx.get(Conversation, tx.get(Prompt, run.id).conversation_id)
