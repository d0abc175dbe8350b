"""Measures work by counting function calls, which do not vary with the machine's load as time does."""

import sys
import tracemalloc


def cost(work):
    """Returns the calls that `work` makes in this thread, and the most memory that it adds."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        work()
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
