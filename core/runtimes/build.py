"""Makes the runtime that a table of beckon.toml describes."""

from collections.abc import Callable, Mapping

from core.config import AcpConfig, ModelConfig
from core.runtimes.model import ModelRuntime
from core.runtimes.protocol import Runtime


def build(
    name: str,
    config: ModelConfig | AcpConfig,
    environ: Mapping[str, str],
    store_is_busy: Callable[[], bool] = lambda: False,
) -> Runtime:
    if isinstance(config, ModelConfig):
        return ModelRuntime(config, environ, store_is_busy)
    from core.runtimes.acp import AcpRuntime  # its SDK is slow to import, and many setups have no coding agent

    return AcpRuntime(name, config, environ)
