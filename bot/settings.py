"""The environment, with `.env` beneath it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values

from core.errors import SetupError

TOKENS = {
    "SLACK_BOT_TOKEN": ("xoxb-", 'the "Bot User OAuth Token" under OAuth & Permissions'),
    "SLACK_APP_TOKEN": ("xapp-", "an app-level token with connections:write, made under Basic Information"),
}


@dataclass(frozen=True)
class Settings:
    environ: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls) -> "Settings":
        try:
            saved = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
        except (OSError, UnicodeDecodeError):
            raise SetupError(".env cannot be read. Check its permissions, and save it as UTF-8") from None
        values = {spelling: value for name, value in saved.items() if value for spelling in (name.upper(), name)}
        return cls({name: value.strip() for name, value in [*values.items(), *os.environ.items()] if value.strip()})

    @property
    def bot_token(self) -> str:
        return self._token("SLACK_BOT_TOKEN")

    @property
    def app_token(self) -> str | None:
        """None if events come over HTTP."""
        if "SLACK_APP_TOKEN" in self.environ or not self.signing_secret:
            return self._token("SLACK_APP_TOKEN")
        if not self.http:
            raise SetupError(
                "With SLACK_SIGNING_SECRET, events come over HTTP. Set BECKON_HTTP, such as 127.0.0.1:8080"
            )
        return None

    @property
    def signing_secret(self) -> str | None:
        return self.environ.get("SLACK_SIGNING_SECRET")

    @property
    def api_url(self) -> str:
        url = self.environ.get("SLACK_API_URL", "https://slack.com/api/")
        if not re.match(r"https?://[^/\s]+", url, re.IGNORECASE):
            raise SetupError("SLACK_API_URL is not a URL. Remove it, or write it like https://slack-gov.com/api/")
        return url.rstrip("/") + "/"

    @property
    def database_url(self) -> str:
        return self.environ.get("BECKON_DATABASE_URL", "sqlite:///beckon.db")

    @property
    def config_path(self) -> Path:
        return Path(self.environ.get("BECKON_CONFIG", "beckon.toml")).expanduser()

    @property
    def http(self) -> tuple[str, int] | None:
        address = self.environ.get("BECKON_HTTP", "off")
        if address.lower() == "off":
            return None
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise SetupError(f'BECKON_HTTP is "{address}", which is not HOST:PORT. Write it like 127.0.0.1:8080')
        return host.strip("[]"), int(port)

    def _token(self, name: str) -> str:
        (prefix, where), token = TOKENS[name], self.environ.get(name)
        if not token:
            raise SetupError(f"{name} is not set. Put it in .env: it is {where} in your Slack app's settings")
        if any(token.startswith(other) for other, _ in TOKENS.values() if other != prefix):
            raise SetupError(f"{name} holds the other token: are the two swapped? It must start with {prefix}")
        if not token.startswith(prefix) or not re.fullmatch(r"[!-~]+", token):
            raise SetupError(f"{name} is not such a token. It starts with {prefix}, and is {where}")
        return token
