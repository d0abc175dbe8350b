"""With `ask`, an agent ends its turn with a question and choices.

A model is not asked again after the call. A coding agent runs its own loop, so its further calls are refused instead.

The question becomes the end of the run's answer, so it is history like any other comment, and a typed reply reaches the
agent by the usual rules. The choices stand under it as buttons. A click posts one as the reply of that person, through
the gate and the queue. The buttons go after the first click, or when the agent starts on a typed reply.
"""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from core import outbox
from core.comments import drafts, erasure
from core.domain.control_text import NO_REPLY
from core.domain.mentions import Mentions, Name
from core.domain.notices import Notice, Refusal
from core.domain.records import Comment, Discussion, Draft, OutboxKind, Run
from core.domain.states import TriggerState
from core.learning.records import Question, QuestionState
from core.runs import gate, queue, thread_requests
from core.store import Tx
from core.tools.built_in import Arguments, Use

QUESTION_CHARS = 2_000
CHOICES = 5
CHOICE_CHARS = 75  # what a button holds
ASKED = (
    "Your question is posted with its choices when you end your turn, and the reply starts you again. Call no more "
    f"tools. Write only what the person must know in order to choose, or else exactly {NO_REPLY}."
)


class AskPerson(Arguments):
    """Ends your turn with a question and buttons. Use it when you need a person's decision, in place of guessing."""

    server, name = "ask", "ask_person"
    is_retold = False  # the question is in the thread
    ends_turn = True
    question: str = Field(
        min_length=1, max_length=QUESTION_CHARS, description="With all that the person must know in order to choose."
    )
    choices: list[Annotated[str, Field(min_length=1, max_length=CHOICE_CHARS)]] = Field(
        default_factory=list,
        max_length=CHOICES,
        description="Short replies in the person's voice. They can also type another.",
    )

    def use(self, tx: Tx, use: Use) -> str:
        run, choices = use.run, tuple(dict.fromkeys(" ".join(choice.split()) for choice in self.choices))
        if asked := tx.find(Question, run_id=run.id):
            if (asked.text, asked.choices) != (self.question, choices):
                raise ValueError("This question was not asked: one turn has one. End your turn now.")
        elif erasure.may_quote(run, self.question, *choices):
            raise ValueError("The question was not asked, because a comment that you read has been deleted.")
        else:
            question = Question(
                issue_id=run.issue_id,
                discussion_id=thread_requests.newest_discussion(tx, run),
                run_id=run.id,
                agent_id=run.agent_id,
                text=self.question,
                choices=choices,
            )
            tx.add(question)
        return ASKED


def unposted(tx: Tx, run: Run) -> Question | None:
    if AskPerson.server not in tx.roster[run.agent_id].tools:
        return None
    return tx.find(Question, run_id=run.id, state=QuestionState.UNPOSTED)


def open_choices(tx: Tx, run: Run) -> None:
    """Queues the buttons behind the answer that asks the run's question."""
    if not (question := unposted(tx, run)):
        return
    if asking := [answer for answer in tx.all(Comment, run_id=run.id) if question.text in answer.text]:
        answer = tx.change(asking[-1], is_question=True)
        if question.choices:
            question = tx.change(question, answer_id=answer.id, discussion_id=answer.discussion_id)
            _draw(tx, tx.change(question, state=QuestionState.OPEN))


def choose(tx: Tx, member_id: str, question_id: int, number: int | None, markup_of: Callable[[str], str]) -> None:
    """Posts a choice as the member's reply. It is the agent's text, so no name or command in it counts."""
    question = tx.locked(Question, question_id)
    agent = tx.roster[question.agent_id]
    if question.state == QuestionState.ANSWERED:
        raise Refusal(Notice.ALREADY_ANSWERED, agent=agent.handle)
    if question.state != QuestionState.OPEN or number is None or number >= len(question.choices):
        raise Refusal(Notice.GONE)
    is_muted = tx.get(Discussion, question.discussion_id).is_muted
    draft = Draft(
        issue_id=question.issue_id,
        discussion_id=question.discussion_id,
        member_id=member_id,
        markup=markup_of(question.choices[number]),
        text=question.choices[number],
        mentions=Mentions(names=(Name("typed", agent.folded),) if is_muted else ()),
        replied_to=agent.id,
    )
    _, foreseen = drafts.foresee(tx, draft)
    if not foreseen:
        raise Refusal(Notice.GONE)
    if foreseen[0].state == TriggerState.BLOCKED and foreseen[0].cause:
        raise gate.refusal(tx, member_id, agent, foreseen[0].cause)
    _close(tx, question, member_id)
    drafts.send_at_once(tx, drafts.as_shown(tx, draft))


def close_answered(tx: Tx, run: Run) -> None:
    """Closes the agent's questions to which the starting run brings a typed reply."""
    if AskPerson.server not in tx.roster[run.agent_id].tools:
        return
    for question in tx.all(Question, discussion_id=run.discussions, agent_id=run.agent_id, state=QuestionState.OPEN):
        asked_at = tx.get(Comment, question.answer_id).position
        for trigger in queue.triggers_of(tx, run):
            is_reply = trigger.discussion_id == question.discussion_id and trigger.position > asked_at
            if is_reply and not trigger.automation_id and (author := tx.get(Comment, trigger.comment_id).member_id):
                _close(tx, question, author)
                break


def note_posted(tx: Tx, question_id: int, ts: str) -> None:
    if not (question := tx.get(Question, question_id)).ts:
        tx.change(question, ts=ts)


def erase(tx: Tx, run: Run) -> None:
    question = tx.find(Question, run_id=run.id)
    if question and erasure.must_withdraw(tx, run, question.text, *question.choices):
        was_open = question.state == QuestionState.OPEN
        question = tx.change(question, state=QuestionState.WITHDRAWN, text="", choices=())
        if was_open:
            _draw(tx, question)


def _close(tx: Tx, question: Question, member_id: str) -> None:
    _draw(tx, tx.change(question, state=QuestionState.ANSWERED, answered_by=member_id, text="", choices=()))


def _draw(tx: Tx, question: Question) -> None:
    outbox.post(tx, OutboxKind.CHOICES, question.issue_id, question.discussion_id, about=question.id)
