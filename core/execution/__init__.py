"""A run starts and ends: a worker claims it with its prompt, and its answer is stored for `core.outbox`."""
