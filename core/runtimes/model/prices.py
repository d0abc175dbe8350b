"""A model's cost follows from the runtime's `price`, or else from the model's listed price."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from core.config import ModelConfig
from core.runtimes.model.client import url_of

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation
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
    listed = _listed(config, config.model) or (_listed(config, answered_as) if answered_as else None)
    with suppress(ValueError):  # the server's counts of tokens contradict each other
        return float(listed.model.calc_price(usage, listed.provider).total_price) if listed else None
    return None


def is_priced(config: ModelConfig) -> bool:
    """Whether a run's cost will be known."""
    return bool(config.price or _listed(config, config.model))


def _listed(config: ModelConfig, model: str) -> PriceCalculation | None:
    return _look_up(model, url_of(config), LISTED_UNDER.get(config.provider, config.provider))


@lru_cache(256)
def _look_up(model: str, url: str, provider: str) -> PriceCalculation | None:
    """Looks the model up under the service at its address, or else, as behind a proxy, under its provider."""
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        return calc_price(Usage(input_tokens=1), model, provider_api_url=url)
    with suppress(LookupError):
        return calc_price(Usage(input_tokens=1), model, provider_id=provider)
    return None
