"""A company's own agents, which are reached over the Agent2Agent protocol."""

from collections.abc import Mapping

from core.config.runtimes import A2aConfig
from core.domain.errors import SetupError
from core.runtimes.protocol import Runtime


def build(name: str, config: A2aConfig, environ: Mapping[str, str]) -> Runtime:
    try:
        from core.runtimes.a2a.runtime import A2aRuntime
    except ModuleNotFoundError:
        raise SetupError(f"[runtimes.{name}] needs the A2A SDK. In Beckon's clone, run: pip install '.[a2a]'") from None
    return A2aRuntime(config, environ)
