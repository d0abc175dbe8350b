"""Downloads the attachments of comments."""

import aiohttp
from yarl import URL

from bot.slack import Slack
from core.domain import limits
from core.domain.records import Upload
from core.runtimes.protocol import RunFailure

FILE_HOSTS = {"slack.com": "https://files.slack.com", "slack-gov.com": "https://files.slack-gov.com"}
TIMEOUT = aiohttp.ClientTimeout(total=120)


async def download(slack: Slack, upload: Upload) -> bytes:
    """A message can name any address as a file's, so the token goes only to Slack's own file host."""
    api = URL(slack.client.base_url)
    home = FILE_HOSTS.get(api.host or "", str(api.origin()))
    if not upload.url.startswith(home + "/"):
        raise RunFailure("it is not stored in Slack")
    headers = {"Authorization": f"Bearer {slack.client.token}"}
    content = bytearray()
    try:
        async with slack.session.get(
            upload.url, headers=headers, allow_redirects=False, timeout=TIMEOUT, proxy=slack.client.proxy
        ) as response:
            if response.status != 200:
                raise RunFailure(f"Slack did not hand it over: HTTP {response.status}")
            if response.content_type == "text/html" != upload.attachment.media_type:
                raise RunFailure("Slack answered with its sign-in page; the app needs the scope files:read")
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > limits.FILE_BYTES:
                    raise RunFailure(f"over {limits.FILE_BYTES // 2**20} MiB")
    except (aiohttp.ClientError, OSError):
        raise RunFailure("Slack could not be reached") from None
    return bytes(content)
