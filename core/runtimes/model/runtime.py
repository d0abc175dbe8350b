"""A runtime that answers with one streamed call to a model API: any Chat Completions server, or Anthropic.

pydantic-ai takes seconds to import, so it is imported inside functions, first of all by `connect` in a thread.
Its direct model interface is used: the banner and the update check belong to its agents, and never run.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from core.config import ModelConfig
from core.domain import limits
from core.domain.jobs import Job, Progress, Usage
from core.runtimes.model.client import connect, host_of
from core.runtimes.model.failures import ImagesRefused, explain
from core.runtimes.model.request import read_attachments, request_for
from core.runtimes.protocol import Answer, RunContext, RunFailure

if TYPE_CHECKING:
    from httpx2 import AsyncClient
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models import Model

PROGRESS_CHARS = 500
PROBE_SECONDS = 60
GIVE_WAY_SECONDS = 0.002
TOO_LONG = f"\n\n_The answer was cut at {limits.ANSWER_CHARS:,} characters._"
OUT_OF_TOKENS = "\n\n_The model stopped at its token limit. Ask it to go on, or raise `max_tokens`._"


class ModelRuntime:
    def __init__(self, config: ModelConfig, environ: Mapping[str, str], store_is_busy: Callable[[], bool]) -> None:
        self.max_runs = config.max_runs
        self._config = config
        self._key = environ.get(config.api_key_env, "").strip() if config.api_key_env else ""
        self._host = host_of(config)
        self._connection: asyncio.Task[tuple[Model, AsyncClient]] | None = None
        self._turn = asyncio.Lock()
        self._store_is_busy = store_is_busy

    async def problem(self) -> str | None:
        variable = self._config.api_key_env
        if variable and not self._key:
            return f"{variable} is not set. Put the API key in .env under that name, and restart."
        if not variable and not self._config.base_url:
            example = f"{self._config.provider.upper()}_API_KEY"
            return f'{self._host} needs an API key. Add api_key_env = "{example}" to the runtime in beckon.toml.'
        if not re.fullmatch(r"[ -~]*", self._key):
            return f"{variable} holds characters that no API key has. Copy the key again, and restart."
        self._connecting()  # the first heartbeat warms up, so that the first run need not
        return None

    async def run(self, job: Job, link: RunContext) -> Answer:
        if problem := await self.problem():
            raise RunFailure(problem)
        model, _ = await asyncio.shield(self._connecting())
        texts, images, skipped = await read_attachments(job, link)
        try:
            text = await self._stream(model, request_for(job, texts, images, skipped), link)
        except ImagesRefused:
            if not images:
                raise
            skipped += [f"{name} (the model did not accept the image)" for name, _ in images]
            text = await self._stream(model, request_for(job, texts, [], skipped), link)
        return Answer(text, skipped=tuple(skipped))

    async def probe(self) -> str | None:
        """Asks the model for a few tokens, and returns what went wrong, if anything."""
        if problem := await self.problem():
            return problem
        model, _ = await asyncio.shield(self._connecting())
        from pydantic_ai.messages import ModelRequest
        from pydantic_ai.models import ModelRequestParameters

        request = ModelRequest.user_text_prompt("Say OK.")
        seconds = min(PROBE_SECONDS, self._config.silence_seconds)
        try:
            async with (
                asyncio.timeout(seconds),
                model.request_stream([request], {"max_tokens": 16}, ModelRequestParameters()) as stream,
            ):
                async for _event in stream:
                    pass
        except TimeoutError:
            return f"{self._host} did not answer in {seconds:g} seconds. Check that the model server is working."
        except Exception as error:
            return str(explain(error, self._config, self._key))
        return None

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            _, http = await connection
            await http.aclose()

    def _connecting(self) -> asyncio.Task[tuple[Model, AsyncClient]]:
        self._connection = self._connection or asyncio.create_task(asyncio.to_thread(connect, self._config, self._key))
        return self._connection

    async def _take_turn(self) -> None:
        """Many streams can fill a core, and acks must not wait for them.

        So a runtime's streams take turns, and pause for the store's thread, which would seldom get the GIL.
        """
        async with self._turn:
            await asyncio.sleep(GIVE_WAY_SECONDS if self._store_is_busy() else 0)

    async def _stream(self, model: Model, request: ModelRequest, link: RunContext) -> str:
        from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.settings import ModelSettings

        settings = ModelSettings(max_tokens=self._config.max_tokens) if self._config.max_tokens else None
        now, seconds = asyncio.get_running_loop().time, self._config.silence_seconds
        words, length = "", 0
        try:
            async with (
                asyncio.timeout(seconds) as silence,
                model.request_stream([request], settings, ModelRequestParameters()) as stream,
            ):
                try:
                    async for event in stream:
                        silence.reschedule(now() + seconds)
                        await self._take_turn()
                        match event:
                            case PartStartEvent(part=TextPart(content=more)):
                                pass
                            case PartDeltaEvent(delta=TextPartDelta(content_delta=more)):
                                pass
                            case _:
                                continue
                        words, length = (words + more)[-PROGRESS_CHARS:], length + len(more)
                        link.progress(Progress(words=words))
                        if length > limits.ANSWER_CHARS:
                            break
                finally:
                    link.used(Usage(stream.usage.input_tokens or None, stream.usage.output_tokens or None))
                response = stream.get()
        except TimeoutError:
            raise RunFailure(
                f"The model said nothing for {seconds:g} seconds. Try again, or raise the runtime's silence_seconds."
            ) from None
        except Exception as error:
            raise explain(error, self._config, self._key) from None

        text = (response.text or "").strip()
        if self._config.provider == "anthropic" and not response.finish_reason and length <= limits.ANSWER_CHARS:
            raise RunFailure(f"{self._host} broke off before the answer was complete. Try again.")
        if response.finish_reason == "content_filter":
            raise RunFailure("The model's provider declined to answer this. Rephrase the request.")
        if response.finish_reason == "length":
            if not text:
                raise RunFailure("The model ran out of tokens before it answered. Raise the runtime's max_tokens.")
            text += OUT_OF_TOKENS
        if not text:
            raise RunFailure("The model's answer was empty. Try again, or rephrase the request.")
        if max(length, len(text)) > limits.ANSWER_CHARS:
            return text[: limits.ANSWER_CHARS - len(TOO_LONG)] + TOO_LONG
        return text
