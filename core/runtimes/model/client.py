"""Makes the client for a model API. It takes seconds to import, so call `connect` in a thread."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from core.config import ModelConfig

if TYPE_CHECKING:
    from httpx2 import AsyncClient
    from pydantic_ai.models import Model

HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


def host_of(config: ModelConfig) -> str:
    return urlsplit(_url(config)).netloc.rpartition("@")[2]


def connect(config: ModelConfig, key: str) -> tuple[Model, AsyncClient]:
    import httpx2

    # Unlike the SDKs' own clients, this one follows no redirect, which could take the key elsewhere.
    http = httpx2.AsyncClient(
        timeout=httpx2.Timeout(None, connect=10), limits=httpx2.Limits(max_keepalive_connections=20)
    )
    # Given no key or no URL, the SDKs would take one from the environment.
    key = key or "none"
    url = _url(config).rstrip("/")
    if config.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        url = url.removesuffix("/messages").removesuffix("/v1")
        anthropic = AsyncAnthropic(api_key=key, base_url=url, http_client=http, max_retries=0)
        _ = anthropic.beta.messages  # imported on first use
        return AnthropicModel(config.model, provider=AnthropicProvider(anthropic_client=anthropic)), http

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
        openai_chat_supports_max_completion_tokens=host_of(config).endswith((".openai.com", ".azure.com")),
        openai_chat_streaming_requires_finish_reason=True,
    )
    return OpenAIChatModel(config.model, provider=OpenAIProvider(openai_client=openai), profile=profile), http


def _url(config: ModelConfig) -> str:
    return config.base_url or HOSTED[config.provider]
