"""Runtimes execute runs. A worker takes jobs from a job source and gives each to a runtime."""
