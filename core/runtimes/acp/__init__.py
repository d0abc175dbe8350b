"""Coding agents that speak the Agent Client Protocol, run on this computer."""

from core.runtimes.acp.runtime import AcpRuntime

__all__ = ["AcpRuntime", "build"]

build = AcpRuntime
