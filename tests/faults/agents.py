"""The model behind every agent. It takes its time, sometimes fails, and answers with the markers it was asked about."""

import asyncio
import re

from tests.faults.history import Call

MARKER = re.compile(r"\b(?:M|CALL)\d+\b")
SLOWLY = "take your time"
SLOW_SECONDS = 14  # a status line is due after 10
FAILURE_CHANCE = 0.02
REQUEST = re.compile(r'<comment [^>]*role="request"[^>]*>(.*?)</comment>', re.DOTALL)


def hand_over_to(agent):
    return f"then pass it to {agent}"


def agent_of(call):
    return re.search(r"\(@(\w+)\)", call.system)[1]


async def complete(call, completed, text="", uses=()):
    """Answers with text or with calls of tools, and counts that under the agent if the bot is still listening."""
    completed[agent_of(call)] += not call.cancelled
    await (call.use(*uses) if uses else call.finish(text))


async def answer_calls(model, history, completed, chance, clock):
    """Runs until it is cancelled."""
    asked_before = set()
    async with asyncio.TaskGroup() as group:
        while True:
            call = await model.next_call(timeout=None)
            agent, texts = agent_of(call), REQUEST.findall(call.prompt)
            requests = {MARKER.search(text)[0]: text for text in texts}
            marker, read = f"CALL{len(history.calls) + 1}", frozenset(MARKER.findall(call.prompt))
            history.calls.append(Call(marker, agent, clock(), frozenset(requests), read))
            # Slow only once: where kills come faster than the answer, it would never be given.
            is_slow = any(SLOWLY in text and (each, agent) not in asked_before for each, text in requests.items())
            asked_before |= {(each, agent) for each in requests}
            targets = sorted(set(re.findall(hand_over_to(r"(\w+)"), "".join(texts))))
            answer = " ".join([marker, "answers", *requests, *(f"@{target}" for target in targets)])
            seconds = SLOW_SECONDS if is_slow else chance.expovariate(2)
            group.create_task(_answer(call, completed, seconds, answer if chance.random() > FAILURE_CHANCE else None))


async def _answer(call, completed, seconds, text):
    await asyncio.sleep(seconds)
    await (complete(call, completed, text) if text else call.fail(400, "The model refused"))
