"""Whatever people, agents, workers and the clock do, and in whatever order, the queue keeps its promises."""

from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from core import timers
from core.admin import roster_sync
from core.config import Config
from core.domain import mentions
from core.domain.notices import Refusal
from core.domain.records import AgentOrTeam, Comment, Issue, Member, Preview, Run, Trigger, position_of
from core.domain.states import ACTIVE, Cause, Merge, PreviewState, RunState, TriggerState
from core.execution import answers, claims
from core.inbound import intake, members
from core.inbound.comments import Message
from core.queueing import handoffs, previews, runs
from core.runtimes.protocol import Active, Answer, CheckIn, Result
from core.store import Store, Tx, database, tables

OWNER, OTHER, GUEST = "UADA", "UBOB", "UGUEST"
RUNTIME_OF = {"coder": "model", "planner": "model", "sleepy": "laptop"}
CONFIG = Config.model_validate(
    {
        "workspace": {"max_agent_turns": 2},
        "runtimes": {"model": {"kind": "model", "model": "none"}, "laptop": {"kind": "remote", "owner": OWNER}},
        "agents": {name: {"runtime": on, "owner": OWNER, "access": "workspace"} for name, on in RUNTIME_OF.items()},
        "teams": {"team": {"leader": "planner", "members": {"coder": "codes"}}},
    }
)
LEVELS = {"owner": {OWNER}, (GUEST,): {OWNER, GUEST}, "workspace": {OWNER, OTHER}}
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    stateful_step_count=30,
    suppress_health_check=list(HealthCheck),
)
people = st.sampled_from([OTHER, OWNER, OTHER, OWNER, GUEST])
texts = st.sampled_from(["@coder", "@coder @sleepy", "@team", "go on", "@sleepy", "@planner @coder", "NO_REPLY"])
choices = st.integers(0, 5)


def pick(records, choice):
    """None, or one of the newest."""
    return records[::-1][choice % len(records) :][:1] if records else []


class Workplace(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.now = 1_800_000_000.0
        self.store, store.clock = store, lambda: self.now
        for table in tables.metadata.tables.values():
            store.call(lambda tx, table=table: tx.connection.execute(table.delete()))
        self.allowed = dict.fromkeys(RUNTIME_OF, LEVELS["workspace"])
        self.messages = []
        self.released = set()
        self.read_by = {}  # the run that last read each trigger

    def do(self, use_case, *arguments, **options):
        with suppress(Refusal):
            self.store.call(use_case, *arguments, **options)

    def stored(self, kind, **equal):
        return self.store.call(lambda tx: tx.all(kind, **equal))

    def next_ts(self):
        self.now += 1
        return f"{self.now:.6f}"

    def deliver(self, message):
        def take(tx):
            intake.take(tx, intake.Batch("C1", [message]), live=True, whole_threads=[message.thread_ts])
            for preview in tx.all(Preview, state=PreviewState.OPEN):
                previews.start_countdown(tx, preview)

        self.do(take)

    @initialize(merge=st.sampled_from(Merge), preview=st.sampled_from(["off", "countdown"]))
    def open_an_issue(self, merge, preview):
        def install(tx):
            roster_sync.load(tx, CONFIG)
            members.learn(tx, *(Member(id=id, name=id, is_full=id != GUEST) for id in (OWNER, OTHER, GUEST)))
            assignee = tx.roster.by_handle("team").id
            tx.add(Issue(channel="C1", since=0, is_known=True, merge=merge, preview=preview, assignee_id=assignee))

        self.do(install)
        self.comment([(OTHER, "@coder @sleepy", None)], then_work=False)  # or few examples would get to a busy agent
        self.wait(15)
        self.work()
        self.comment([(OTHER, "@coder", 0), (OWNER, "go on", 0)], then_work=False)

    @rule(
        burst=st.lists(st.tuples(people, texts, st.none() | choices), min_size=1, max_size=3), then_work=st.booleans()
    )
    def comment(self, burst, then_work):
        for who, text, reply_to in burst:
            ts = self.next_ts()
            parents = [] if reply_to is None else pick(self.messages, reply_to)
            thread_ts = parents[0].thread_ts if parents else ts
            self.messages.append(
                Message(ts=ts, thread_ts=thread_ts, member_id=who, text=text, mentions=mentions.read([text]))
            )
            self.deliver(self.messages[-1])
        if then_work:
            self.work()

    @rule(choice=choices, text=st.none() | texts)
    def edit_or_delete(self, choice, text):
        for message in pick(self.messages, choice):
            changes = {"text": text, "mentions": mentions.read([text])} if text else {"is_deleted": True}
            self.deliver(replace(message, version=position_of(self.next_ts()), **changes))

    @rule(choice=choices, click=st.sampled_from(["start", "start", "cancel", "untick", "tick"]))
    def click_a_preview(self, choice, click):
        for preview in pick(self.stored(Preview), choice):
            if click in ("start", "cancel"):
                self.do(getattr(previews, click), preview.member_id, preview.id)
            else:
                for trigger in pick(self.stored(Trigger, preview_id=preview.id), choice):
                    agent_id = None if trigger.watches else trigger.agent_id
                    self.do(previews.tick, preview.member_id, preview.id, agent_id, click == "tick")

    @rule(who=people, choice=choices)
    def stop(self, who, choice):
        for run in pick(self.stored(Run, state=ACTIVE), choice):
            self.do(runs.stop, who, run.id)

    @rule(who=people, choice=choices)
    def retry_and_continue(self, who, choice):
        for run in pick(self.stored(Run, state=(RunState.FAILED, RunState.STOPPED)), choice):
            self.do(runs.retry, who, run.id)
        for trigger in pick(self.stored(Trigger, state=TriggerState.PAUSED), choice):
            self.do(handoffs.resume, who, trigger.id)

    @rule(handle=st.sampled_from(list(RUNTIME_OF)), level=st.sampled_from(list(LEVELS)))
    def change_access(self, handle, level):
        self.do(lambda tx: roster_sync.save(tx, replace(tx.roster.by_handle(handle), access=level), OWNER))
        self.allowed[handle] = LEVELS[level]

    @rule(choice=choices)
    def lock_an_agent_that_has_work_waiting(self, choice):
        for run in pick(self.stored(Run, state=RunState.WAITING), choice):
            self.change_access(self.store.call(Tx.get, AgentOrTeam, run.agent_id).handle, "owner")

    @rule()
    def work(self):
        for runtime in CONFIG.runtimes:
            held = tuple(Active(run.id) for run in self.stored(Run, state=RunState.RUNNING, runtime=runtime))
            for job in self.store.call(claims.check_in, CheckIn(runtime, runtime, 50, held)).start:
                self.check_start(job)

    @rule(choice=choices, text=st.none() | texts)
    def answer_or_fail(self, choice, text):
        for run in pick(self.stored(Run, state=RunState.RUNNING), choice):
            self.finish(run, Result(run.id, Answer(text)) if text else Result(run.id, failure="It broke"))

    @rule(runtime=st.sampled_from(list(CONFIG.runtimes)))
    def lose_a_worker(self, runtime):
        self.do(claims.dismiss, runtime)

    @rule(seconds=st.sampled_from([15, 300, 8 * 86_400]))
    def wait(self, seconds):
        self.now += seconds
        for kind in timers.HANDLERS:
            for record in self.stored(kind):
                self.do(timers.fire_if_due, kind, record.id)

    def finish(self, run, result):
        self.store.call(claims.finish, run.worker, run.runtime, result, answers.read(result))

    def check_start(self, job):
        triggers = self.stored(Trigger, run_id=job.run_id)
        asked = {each.comment_id for each in job.passages if each.is_request}
        assert triggers and asked == {each.comment_id for each in triggers}
        for trigger in triggers:
            [comment] = self.stored(Comment, id=trigger.comment_id)
            askers = {*trigger.acts_for, *filter(None, [comment.member_id])}
            assert askers and askers <= self.allowed[job.agent], "it started without Access"
            assert comment.is_readable
            earlier = self.stored(Run, id=self.read_by.get(trigger.id, 0))
            assert all(run.state in (RunState.FAILED, RunState.STOPPED) for run in earlier), "it ran twice"
            self.read_by[trigger.id] = job.run_id

    @invariant()
    def an_agent_has_one_waiting_and_one_running_run_in_a_scope(self):
        [issue] = self.stored(Issue)
        counts = Counter(
            (run.agent_id, run.state, discussion if issue.merge == Merge.DISCUSSION else None)
            for run in self.stored(Run, state=ACTIVE)
            for discussion in (run.discussions if issue.merge == Merge.DISCUSSION else [None])
        )
        assert set(counts.values()) <= {1}, "two runs share a scope"

    @invariant()
    def a_released_trigger_is_in_one_run_until_it_is_withdrawn_for_a_reason(self):
        by_id, triggers = {run.id: run for run in self.stored(Run)}, self.stored(Trigger)
        reasons = (Cause.EDITED, Cause.DELETED, Cause.NO_ACCESS, Cause.ANSWERED, Cause.STOPPED, Cause.TARGET_SKIPPED)
        for trigger in triggers:
            if trigger.state == TriggerState.RELEASED:
                self.released.add(trigger.id)
                run = by_id.get(trigger.run_id)
                assert run and run.agent_id == trigger.agent_id and run.state != RunState.CANCELLED, "it is lost"
                assert not run.started_at or self.read_by.get(trigger.id) == run.id, "it was never read"
            else:
                assert not trigger.run_id
                assert trigger.id not in self.released or trigger.cause in reasons
        assert {run.id for run in by_id.values() if run.state in ACTIVE} <= {each.run_id for each in triggers}

    def teardown(self):
        """Whatever was released is read in the end."""
        if not self.stored(Issue):
            return
        for _ in range(10):
            self.work()
            for run in self.stored(Run, state=RunState.RUNNING):
                self.finish(run, Result(run.id, Answer("Done.")))
            if not self.stored(Run, state=ACTIVE):
                break
        assert self.stored(Run, state=ACTIVE) == []
        self.a_released_trigger_is_in_one_run_until_it_is_withdrawn_for_a_reason()


def test_every_released_trigger_reaches_one_run_and_nothing_starts_without_access(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/beckon.db", CONFIG.workspace)) as store:
        database.migrate(store.engine)
        run_state_machine_as_test(lambda: Workplace(store), settings=SEEDED)
