"""A message comes in: it is stored once, routed, and turned into triggers for `core.queueing`."""
