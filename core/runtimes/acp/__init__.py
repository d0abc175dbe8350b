"""This package runs coding agents on this computer, over the Agent Client Protocol."""

from core.runtimes.acp.runtime import AcpRuntime

__all__ = ["AcpRuntime", "build"]

build = AcpRuntime
