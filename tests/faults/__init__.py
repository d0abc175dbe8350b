"""The fault test: real `beckon run` processes are killed under traffic, and nothing may be lost or happen twice.

`trial` stages it, with `people`, `agents` and `replicas`. `checker` judges the `history` that Slack and the model saw.
"""
