"""These calls ask the bot about a run's files. The bot fetches and converts each once, for all runs."""

from dataclasses import dataclass, replace

from core.documents import Reading
from core.domain.jobs import Attachment
from core.runtimes.calls import Call, call_bot
from core.runtimes.protocol import RunContext


@dataclass(frozen=True)
class DescribeFile(Call[Attachment]):
    attachment_id: str


@dataclass(frozen=True)
class ReadFile(Call[Reading]):
    attachment_id: str


async def described(context: RunContext, file: Attachment) -> Attachment:
    """Returns the file with its name, type and size. In a channel shared with another company, only its id is known."""
    if file.media_type or file.name != file.id:
        return file
    return replace(await call_bot(context, DescribeFile(file.id)), comment_id=file.comment_id)
