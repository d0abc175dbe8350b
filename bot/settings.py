"""The environment, with `.env` beneath it."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from core.domain.errors import SetupError

TOKENS = {
    "SLACK_BOT_TOKEN": ("xoxb-", 'the "Bot User OAuth Token" under OAuth & Permissions'),
    "SLACK_APP_TOKEN": ("xapp-", "an app-level token with connections:write, made under Basic Information"),
}


@dataclass(frozen=True)
class Settings:
    environ: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls) -> "Settings":
        values = {spelling: value for name, value in _saved() for spelling in (name.upper(), name)}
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


def _saved() -> Iterator[tuple[str, str]]:
    """A line that cannot be read is not skipped, since it may choose the database. Nor is it shown: it may be a key."""
    try:
        text = Path(".env").read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # some people give a virtual environment that name
        return
    except (OSError, UnicodeDecodeError):
        raise SetupError(".env cannot be read. Check its permissions, and save it as UTF-8") from None
    for name, value, (source, line), is_broken in parse_stream(io.StringIO(text)):
        line += source[: -len(source.lstrip()) or None].count("\n")  # blank lines above count as part of it
        if is_broken or (name and not re.fullmatch(r"\w+" if value is None else r"[\w.-]+", name)):
            raise SetupError(f".env, line {line}: this is not a setting. Write NAME=value, and close any quote")
        if value and value[0] in "“”‘’":
            raise SetupError(f".env, line {line}: {name} is in curly quotes. Remove them")
        if name and value:
            yield name, value
