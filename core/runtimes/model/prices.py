"""A model's cost follows from the runtime's `price`, or else from the model's listed price."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from core.config import ModelConfig
from core.runtimes.model.client import url_of

if TYPE_CHECKING:
    from genai_prices.types import AbstractUsage
    from pydantic_ai.usage import RequestUsage

LISTED_UNDER = {"responses": "openai", "gemini": "google"}


def cost(config: ModelConfig, usage: RequestUsage, answered_as: str | None = None) -> float | None:
    """Returns one request's cost in USD, or None if it is unknown. `answered_as` is the name that the server gave."""
    if not (usage.input_tokens or usage.output_tokens):
        return None
    if price := config.price:
        cached = usage.cache_read_tokens if price.cached_input is not None else 0
        input_cost = (usage.input_tokens - cached) * price.input + cached * (price.cached_input or 0)
        return (input_cost + usage.output_tokens * price.output) / 10**6
    listed = _listed(config, usage, config.model)
    return _listed(config, usage, answered_as) if listed is None and answered_as else listed


def is_priced(config: ModelConfig) -> bool:
    """Whether a run's cost will be known."""
    from genai_prices import Usage

    return bool(config.price) or _listed(config, Usage(input_tokens=1), config.model) is not None


def _listed(config: ModelConfig, usage: AbstractUsage, model: str) -> float | None:
    """Looks the model up under the service at its address, or else, as behind a proxy, under its provider."""
    from genai_prices import calc_price

    with suppress(LookupError, ValueError):
        return float(calc_price(usage, model, provider_api_url=url_of(config)).total_price)
    with suppress(LookupError, ValueError):
        provider = LISTED_UNDER.get(config.provider, config.provider)
        return float(calc_price(usage, model, provider_id=provider).total_price)
    return None
