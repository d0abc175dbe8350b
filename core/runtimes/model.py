"""A runtime that answers with one streamed call to a model API: any Chat Completions server, or Anthropic.

pydantic-ai takes seconds to import, so it is imported inside functions, first of all by `_connect` in a thread.
Its direct model interface is used: the banner and the update check belong to its agents, and never run.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from core import limits
from core.config import ModelConfig
from core.runtimes.protocol import Answer, Job, Link, Progress, RunFailure, Usage

if TYPE_CHECKING:
    from httpx2 import AsyncClient
    from pydantic_ai.messages import BinaryContent, ModelRequest
    from pydantic_ai.models import Model

HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
TEXT_TYPES = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|sql|javascript|sh)")
PROGRESS_CHARS = 500
PROBE_SECONDS = 60
TOO_LONG = f"\n\n_The answer was cut at {limits.ANSWER_CHARS:,} characters._"
OUT_OF_TOKENS = "\n\n_The model stopped at its token limit. Ask it to go on, or raise `max_tokens`._"


class _ImagesRefused(RunFailure):
    pass


class ModelRuntime:
    def __init__(self, config: ModelConfig, environ: Mapping[str, str]) -> None:
        self.max_runs = config.max_runs
        self._config = config
        self._key = environ.get(config.api_key_env, "").strip() if config.api_key_env else ""
        self._url = config.base_url or HOSTED[config.provider]
        self._host = urlsplit(self._url).netloc.rpartition("@")[2]
        self._connection: asyncio.Task[tuple[Model, AsyncClient]] | None = None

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

    async def run(self, job: Job, link: Link) -> Answer:
        if problem := await self.problem():
            raise RunFailure(problem)
        model, _ = await asyncio.shield(self._connecting())
        texts, images, skipped = await _read_attachments(job, link)
        try:
            text = await self._stream(model, _request(job, texts, images, skipped), link)
        except _ImagesRefused:
            if not images:
                raise
            skipped += [f"{name} (the model did not accept the image)" for name, _ in images]
            text = await self._stream(model, _request(job, texts, [], skipped), link)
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
            return str(self._explain(error))
        return None

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            _, http = await connection
            await http.aclose()

    def _connecting(self) -> asyncio.Task[tuple[Model, AsyncClient]]:
        self._connection = self._connection or asyncio.create_task(asyncio.to_thread(self._connect))
        return self._connection

    def _connect(self) -> tuple[Model, AsyncClient]:
        import httpx2

        # Unlike the SDKs' own clients, this one follows no redirect, which could take the key elsewhere.
        http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=10), limits=httpx2.Limits(max_keepalive_connections=20)
        )
        # Given no key or no URL, the SDKs would take one from the environment.
        key = self._key or "none"
        url = self._url.rstrip("/")
        if self._config.provider == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            url = url.removesuffix("/messages").removesuffix("/v1")
            anthropic = AsyncAnthropic(api_key=key, base_url=url, http_client=http, max_retries=0)
            _ = anthropic.beta.messages  # imported on first use
            return AnthropicModel(self._config.model, provider=AnthropicProvider(anthropic_client=anthropic)), http

        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        openai = AsyncOpenAI(
            api_key=key,
            base_url=url.removesuffix("/chat/completions"),
            default_headers={"Authorization": f"Bearer {key}"},  # outranks one in OPENAI_CUSTOM_HEADERS
            http_client=http,
            max_retries=0,
        )
        _ = openai.chat.completions  # imported on first use
        # OpenAI and Azure want max_completion_tokens; Ollama and others read only max_tokens.
        profile = OpenAIModelProfile(
            openai_chat_supports_max_completion_tokens=self._host.endswith((".openai.com", ".azure.com")),
            openai_chat_streaming_requires_finish_reason=True,
        )
        return OpenAIChatModel(self._config.model, provider=OpenAIProvider(openai_client=openai), profile=profile), http

    async def _stream(self, model: Model, request: ModelRequest, link: Link) -> str:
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
            raise self._explain(error) from None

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

    def _explain(self, error: Exception) -> RunFailure:
        from pydantic_ai import exceptions as errors

        host, variable, said = self._host, self._config.api_key_env, self._server_said(error)
        status = f" (HTTP {error.status_code})" if isinstance(error, errors.ModelHTTPError) else ""
        match error:
            case errors.ModelAuthenticationError() if variable:
                # Without the server's words, which tend to quote part of the key.
                return RunFailure(f"{host} refused the API key{status}. Check {variable}, and restart.")
            case errors.ModelAuthenticationError():
                return RunFailure(f"{host} wants an API key{status}. Add api_key_env to the runtime in beckon.toml.")
            case errors.ModelQuotaExceededError():
                advice = f"The account at {host} is out of credit or quota. Top it up, then try again."
            case errors.ModelRateLimitError():
                advice = f"The rate limit at {host} was reached. Try again shortly, or lower the runtime's max_runs."
            case errors.ModelNotFoundError():
                advice = f'{host} has no model "{self._config.model}". Check the runtime\'s model and base_url.'
            # pydantic-ai does not know the words that llama.cpp uses.
            case _ if isinstance(error, errors.ModelContextWindowExceededError) or "context size" in said:
                advice = "This is too long for the model's context. Start a new thread, or use a larger model."
            case errors.ModelConnectionError(phase="connect"):
                advice = f"{host} cannot be reached. Check that the model server is up, and the runtime's base_url."
            case errors.ModelConnectionError():
                advice = f"The connection to {host} broke before the answer was complete. Try again."
            case errors.ModelServerError() | errors.ModelUnavailableError():
                advice = f"The model server at {host} is in trouble{status}. Try again in a while."
            case errors.ModelRequestRejectedError():
                advice = f"{host} rejected the request{status}. Check the runtime's settings."
            case _:
                cause = status or f" ({type(error).__name__})"
                advice = (
                    f"{host} gave no usable answer{cause}. Try again, or check the runtime's provider and base_url."
                )
        failure = _ImagesRefused if re.search("image|multimodal|vision", said, re.IGNORECASE) else RunFailure
        return failure(f"{advice} It said: {said}" if said else advice)

    def _server_said(self, error: Exception) -> str:
        body = getattr(error, "body", None)
        while isinstance(body, dict):
            body = body.get("error") or body.get("message") or body.get("detail")
        if not isinstance(body, str) or body.lstrip().startswith("<"):
            return ""
        return " ".join((body.replace(self._key, "[key]") if self._key else body).split())[:300]


async def _read_attachments(job: Job, link: Link) -> tuple[list[str], list[tuple[str, BinaryContent]], list[str]]:
    """The text files, the images with their names, and what was left out."""
    from pydantic_ai.messages import BinaryContent

    texts, images, skipped = [], [], []
    room = limits.REQUEST_CHARS
    for attachment in job.attachments:
        name, media_type = attachment.name, attachment.media_type.partition(";")[0].strip().lower()
        try:
            if media_type in IMAGE_TYPES:
                images.append((name, BinaryContent(await link.download(attachment), media_type=media_type)))
            elif TEXT_TYPES.fullmatch(media_type):
                text = (await link.download(attachment)).decode("utf-8-sig")
                texts.append(f"Attached file {name}:\n{text[:room]}")
                if len(text) > room:
                    skipped.append(f"{name} (only its first {room:,} characters were read)")
                room = max(0, room - len(text))
            else:
                skipped.append(f"{name} (a model reads only text, and PNG, JPEG, GIF and WebP images)")
        except UnicodeDecodeError:
            skipped.append(f"{name} (not UTF-8 text)")
        except RunFailure as failure:
            skipped.append(f"{name} ({failure})")
    return texts, images, skipped


def _request(job: Job, texts: list[str], images: list[tuple[str, BinaryContent]], skipped: list[str]) -> ModelRequest:
    from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserContent, UserPromptPart

    left_out = [f"Attachments that you were not given in full: {'; '.join(skipped)}"] if skipped else []
    prompt = "\n\n".join([job.prompt(), *texts, *left_out])
    content: list[UserContent] = [prompt]
    for name, image in images:
        content += [f"Attached image {name}:", image]
    system = [SystemPromptPart(job.instructions)] if job.instructions else []
    return ModelRequest([*system, UserPromptPart(content if images else prompt)])
