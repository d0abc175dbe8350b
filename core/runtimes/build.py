"""Makes the runtime that a table of beckon.toml describes. `core.config.runtimes` lists the kinds."""

from collections.abc import Callable, Mapping
from importlib import import_module

from core.config.runtimes import LocalConfig
from core.runtimes.protocol import Runtime


def build(
    name: str, config: LocalConfig, environ: Mapping[str, str], store_is_busy: Callable[[], bool] | None = None
) -> Runtime:
    """Calls `build` in the kind's package, which is imported only now because SDKs are slow to import.

    A model's streams pause while `store_is_busy` says so. Only callers written against release 0.1 pass it.
    """
    if store_is_busy and config.kind == "model":
        from core.runtimes.model import ModelRuntime

        return ModelRuntime(config, environ, store_is_busy)
    runtime: Runtime = import_module(f"core.runtimes.{config.kind}").build(name, config, environ)
    return runtime
