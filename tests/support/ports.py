"""Ports on loopback for servers that must be told their port before they start, or that start again on it."""

import random
import socket

# Below the range from which the system serves port 0 and outgoing connections, which could take one at any moment.
PORTS = range(20_000, 30_000)
_claims = []


def free_port():
    """Returns a TCP port that no other test gets: this process holds the UDP port of that number until it ends."""
    for port in random.SystemRandom().sample(PORTS, 100):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError(f"No free port was found from {PORTS.start} to {PORTS[-1]}")
