"""This makes the client for a model API. Its libraries take seconds to import, so call `connect` in a thread."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from core.config import ModelConfig

if TYPE_CHECKING:
    from httpx2 import AsyncClient
    from pydantic_ai.models import Model
    from pydantic_ai.providers import Provider

HOSTED = {
    "openai": "https://api.openai.com/v1",
    "responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}


def host_of(config: ModelConfig) -> str:
    return urlsplit(url_of(config)).netloc.rpartition("@")[2]


def url_of(config: ModelConfig) -> str:
    return (config.base_url or HOSTED[config.provider]).rstrip("/")


def connect(config: ModelConfig, key: str, headers: Mapping[str, str] | None = None) -> tuple[Model, AsyncClient]:
    """Returns the model, and the HTTP client to close. `headers` go with every request, and outrank the SDK's."""
    import httpx2
    import pydantic_ai

    from core.runtimes.certificates import ssl_context
    from core.runtimes.model import catching_up

    pydantic_ai.BANNER_ENABLED = False  # with the banner, an agent would also check for updates

    async def add_headers(request: httpx2.Request) -> None:
        request.headers.update(dict(headers or {}))

    # Unlike the SDKs' own clients, this one follows no redirect, which could take the key elsewhere.
    http = httpx2.AsyncClient(
        verify=ssl_context(),
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_keepalive_connections=20),
        event_hooks={"request": [add_headers], "response": [catching_up.wrap]},
    )
    make = {"anthropic": _anthropic, "azure": _azure, "gemini": _gemini}.get(config.provider, _openai)
    # Given no key or no URL, the SDKs would take one from the environment.
    return make(config, key or "none", http), http


def for_tools(model: Model) -> Model:
    """Returns the model to use when tools are offered. OpenAI's newer ones take them only on the Responses API."""
    if not model.profile.get("openai_chat_function_tools_require_reasoning_off") or not model.provider:
        return model
    return _responses(model.model_name, model.provider)


def _responses(name: str, provider: Provider[Any]) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings

    # A stored response would keep a comment after its deletion.
    return OpenAIResponsesModel(name, provider=provider, settings=OpenAIResponsesModelSettings(openai_store=False))


def _anthropic(config: ModelConfig, key: str, http: AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    url = url_of(config).removesuffix("/messages").removesuffix("/v1")
    client = AsyncAnthropic(api_key=key, base_url=url, http_client=http, max_retries=0)
    _ = client.beta.messages  # imported on first use
    return AnthropicModel(config.model, provider=AnthropicProvider(anthropic_client=client))


def _openai(config: ModelConfig, key: str, http: AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(
        api_key=key,
        base_url=url_of(config).removesuffix("/chat/completions").removesuffix("/responses"),
        default_headers={"Authorization": f"Bearer {key}"},  # outranks one in OPENAI_CUSTOM_HEADERS
        http_client=http,
        max_retries=0,
    )
    provider = OpenAIProvider(openai_client=client)
    if config.provider == "responses":
        _ = client.responses  # imported on first use
        return _responses(config.model, provider)
    _ = client.chat.completions
    # OpenAI and Azure want max_completion_tokens; Ollama and others read only max_tokens.
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=host_of(config).endswith((".openai.com", ".azure.com")),
        openai_chat_streaming_requires_finish_reason=True,
    )
    return OpenAIChatModel(config.model, provider=provider, profile=profile)


def _azure(config: ModelConfig, key: str, http: AsyncClient) -> Model:
    """With an `api_version` the deployment's own address is used, and without one the resource's /openai/v1."""
    from openai import AsyncAzureOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider

    resource = url_of(config).partition("/openai/")[0].removesuffix("/openai")
    if config.api_version:
        client = AsyncAzureOpenAI(
            azure_endpoint=resource, api_version=config.api_version, api_key=key, http_client=http
        )
        provider = AzureProvider(openai_client=client)
    else:
        provider = AzureProvider(azure_endpoint=f"{resource}/openai/v1", api_key=key, http_client=http)
    provider.client.max_retries = 0
    _ = provider.client.chat.completions
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    return OpenAIChatModel(config.model, provider=provider, profile=profile)


def _gemini(config: ModelConfig, key: str, http: AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    url = url_of(config).removesuffix("/v1beta")
    return GoogleModel(config.model, provider=GoogleProvider(api_key=key, base_url=url, http_client=http))
