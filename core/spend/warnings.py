"""A budget counts only costs that are known, so `beckon check` warns of one that covers runs of unknown cost."""

from core.config import Config, ModelConfig, RuntimeConfig
from core.runtimes.model import prices


def unknown_costs(config: Config) -> list[str]:
    """Returns a warning for each runtime whose cost may be unknown, with the budgets that cover it."""
    limits = config.workspace.model_dump(include={"monthly_usd", "person_monthly_usd", "run_usd"}, exclude_none=True)
    warnings = []
    for name, runtime in config.runtimes.items():
        budgets = [f"[workspace] {key}" for key in limits] + [
            f"[agents.{handle}] monthly_usd"
            for handle, agent in config.agents.items()
            if agent.runtime == name and agent.monthly_usd is not None
        ]
        if budgets and (reason := _why_unknown(runtime)):
            covering = ", ".join(budgets)
            warnings.append(f"[runtimes.{name}]: runs of unknown cost do not count toward {covering}. {reason}")
    return warnings


def _why_unknown(runtime: RuntimeConfig) -> str | None:
    if not isinstance(runtime, ModelConfig):
        return "Its cost is known only if its agent reports one"
    if prices.is_priced(runtime):
        return None
    example = "price = { input = 3.0, output = 15.0 }"
    return f'No price is listed for "{runtime.model}". Give yours, in USD for a million tokens: {example}'
