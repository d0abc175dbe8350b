"""This module reads what is shown of automations: in a channel's list, on Home, and in the outbox's posts."""

from collections.abc import Sequence

from bot.slack import Json
from bot.views import automation_posts, automations, home
from bot.views.blocks import View, actions, button, context, section
from core.automations import listing, rules
from core.domain.records import Automation, Comment, Draft, Issue, Member, OutboxEntry
from core.reports import overview
from core.reports.overview import Place
from core.store import Tx

PAGE_SIZE = 10


def channel_list(tx: Tx, member_id: str, issue: Issue, page: int = 0) -> View:
    member, ids = tx.get(Member, member_id), listing.in_issue(tx, issue.id)
    if not ids:
        return View(
            "This channel has no automations.", [section(f"This channel has no automations. {automations.HOW_TO_ADD}")]
        )
    page = min(page, (len(ids) - 1) // PAGE_SIZE)
    first, last = page * PAGE_SIZE, min(len(ids), (page + 1) * PAGE_SIZE)
    turns = [("Previous", page - 1)] * (first > 0) + [("Next", page + 1)] * (last < len(ids))
    buttons = [button(text, f"automation_page:{to}", automations.value(issue.id, "list", to)) for text, to in turns]
    pager = [context(f"{first + 1}–{last} of {len(ids):,}"), actions(*buttons)] if buttons else []
    rows = _rows(tx, member, ids[first:last], [issue.channel], "list", page)
    return View("This channel's automations", [*rows, *pager, automations.zone_note(rules.zone_of(member))])


def home_section(tx: Tx, member_id: str, channels: Sequence[str], place: Place) -> list[Json]:
    member = tx.get(Member, member_id)
    page = overview.paged("automations", listing.on_home(tx, member, channels), place)
    rows = _rows(tx, member, page.items, channels, "home", 0)
    note = automations.zone_note(rules.zone_of(member)) if rows else context(f"None yet. {automations.HOW_TO_ADD}")
    return [*home.heading("Automations"), *rows, *home.pager(page), note]


def line(tx: Tx, automation: Automation, channels: Sequence[str]) -> str:
    """Describes it in one line, for someone who is in `channels`."""
    issue = tx.get(Issue, automation.issue_id)
    is_hidden = listing.is_hidden(issue, "", channels)
    return automations.summary(automation, tx.roster, f"<#{issue.channel}>", is_hidden=is_hidden)


def announcement(tx: Tx, entry: OutboxEntry) -> View:
    automation = tx.get(Automation, entry.about)
    return automation_posts.announcement(automation, tx.roster, tx.members([automation.owner])[0], entry.details)


def scheduled(tx: Tx, draft: Draft) -> View:
    automation = tx.find(Automation, id=draft.automation_id)
    return automation_posts.scheduled(draft, automation, tx.members([draft.member_id])[0], tx.now)


def own_follow_up(tx: Tx, entry: OutboxEntry, comment: Comment) -> View:
    return automation_posts.own_follow_up(comment.text, float(entry.details["at"]), entry.details["zone"], tx.now)


def _rows(tx: Tx, member: Member, ids: Sequence[int], channels: Sequence[str], place: str, page: int) -> list[Json]:
    rows, zone = (listing.row(tx, member, id, channels) for id in ids), rules.zone_of(member)
    return [block for row in rows for block in automations.row(row, tx.roster, zone, place, page)]
