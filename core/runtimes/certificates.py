"""Loading the certificates of the authorities is slow, so all HTTP clients of a process share one SSL context."""

import ssl
from functools import cache

import httpx2


@cache
def ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
