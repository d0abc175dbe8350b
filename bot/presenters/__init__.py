"""Reads what a preview, an approval or an explanation shows, for the outbox and for clicks alike."""

from bot.slack import Identity
from bot.views import previews, runs
from bot.views.blocks import View
from core.domain.records import Approval, Comment, Discussion, Draft, Issue, Member, Preview, Run, Trigger
from core.domain.states import PreviewState
from core.inbound import drafts
from core.queueing import approvals
from core.reports import trigger_rows
from core.store import Tx


def link(tx: Tx, me: Identity, comment: Comment) -> str:
    thread_ts = tx.get(Discussion, comment.discussion_id).ts
    return me.link(tx.get(Issue, comment.issue_id).channel, comment.ts or thread_ts, thread_ts)


def preview(tx: Tx, me: Identity, preview: Preview) -> View:
    issue, discussion = tx.get(Issue, preview.issue_id), tx.get(Discussion, preview.discussion_id)
    triggers = tx.all(Trigger, preview_id=preview.id)
    ts = tx.get(Comment, triggers[0].comment_id).ts if triggers and preview.in_thread else None
    return previews.posted(
        preview,
        trigger_rows.read(tx, tx.get(Member, preview.member_id), triggers),
        me.link(issue.channel, ts or discussion.ts, discussion.ts),
        tx.settings.preview_seconds,
        asks=preview.member_id not in discussion.no_preview_for,
        merge=issue.merge or tx.settings.merge,
        comments=len({each.comment_id for each in triggers}),
    )


def draft(tx: Tx, draft: Draft) -> View:
    author = tx.get(Member, draft.member_id)
    if draft.is_sent:
        return previews.sent(trigger_rows.read(tx, author, tx.all(Trigger, comment_id=draft.comment_id)))
    rule, triggers = drafts.foresee(tx, draft)
    return previews.unposted(draft, rule, trigger_rows.read(tx, author, triggers))


def approval(tx: Tx, approval: Approval) -> View:
    run = tx.get(Run, approval.run_id)
    decider = tx.get(Member, approval.decided_by).name if approval.decided_by else None
    return runs.approval(approval, tx.roster[run.agent_id], approvals.approvers(tx, run), decider)


def explanation(tx: Tx, me: Identity, member_id: str, comment: Comment) -> View:
    """Its author gets an undecided preview back instead."""
    triggers = tx.all(Trigger, comment_id=comment.id)
    ids = tuple(each.preview_id for each in triggers if each.preview_id)
    if undecided := tx.find(Preview, id=ids, member_id=member_id, state=PreviewState.OPEN):
        return preview(tx, me, undecided)
    is_author = comment.member_id == member_id
    rows = trigger_rows.read(
        tx, tx.get(Member, member_id), [each for each in triggers if is_author or not each.is_offer]
    )
    return previews.explanation(comment.rule, bool(comment.agent_id), rows, link(tx, me, comment), is_author)
