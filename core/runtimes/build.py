"""Makes the runtime that a table of beckon.toml describes. `core.config.runtimes` lists the kinds."""

from collections.abc import Callable, Mapping
from importlib import import_module

from core.config.runtimes import LocalConfig
from core.runtimes.protocol import Runtime


def build(
    name: str, config: LocalConfig, environ: Mapping[str, str], store_is_busy: Callable[[], bool] | None = None
) -> Runtime:
    """Calls `build` in the kind's package, which is imported only now because SDKs are slow to import.

    `store_is_busy` is not used. It stays for callers that were written against release 0.1.
    """
    runtime: Runtime = import_module(f"core.runtimes.{config.kind}").build(name, config, environ)
    return runtime
