"""Agents that answer through a model API."""

from core.runtimes.model.runtime import ModelRuntime

__all__ = ["ModelRuntime"]
