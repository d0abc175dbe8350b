"""The states that a trigger may pass through, and the one function that moves it between them."""

from typing import Any

from core.domain.records import Trigger
from core.domain.states import TriggerState
from core.store import Tx

_ENDS = {TriggerState.UNTICKED, TriggerState.BLOCKED, TriggerState.WITHDRAWN}
NEXT_STATES = {
    TriggerState.HELD: {TriggerState.RELEASED, TriggerState.SCHEDULED, TriggerState.EXPIRED, *_ENDS},
    TriggerState.UNTICKED: {TriggerState.HELD, TriggerState.WITHDRAWN},
    TriggerState.PAUSED: {TriggerState.RELEASED, TriggerState.PAUSED, *_ENDS},
    TriggerState.SCHEDULED: {TriggerState.RELEASED, TriggerState.PAUSED, *_ENDS},
    # A released trigger is released again when it passes to another run, as on Retry. A fallback that has
    # fired but not started is scheduled again while the agent that it watches is writing.
    TriggerState.RELEASED: {TriggerState.RELEASED, TriggerState.PAUSED, TriggerState.SCHEDULED, *_ENDS},
}


def move(tx: Tx, trigger: Trigger, state: TriggerState, **changes: Any) -> Trigger:
    """Puts the trigger in a new state. Its cause, run and deadline are cleared, unless `changes` gives them."""
    if state not in NEXT_STATES.get(trigger.state, ()):
        raise ValueError(f"Trigger {trigger.id} is {trigger.state}, and cannot become {state}")
    return tx.change(trigger, state=state, **{"cause": None, "run_id": None, "due_at": None} | changes)
