"""What a model is sent: the prompt, and the attachments that it can read."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from core.domain import limits
from core.domain.jobs import Job
from core.runtimes.protocol import RunContext, RunFailure

if TYPE_CHECKING:
    from pydantic_ai.messages import BinaryContent, ModelRequest

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
TEXT_TYPES = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|sql|javascript|sh)")


async def read_attachments(job: Job, link: RunContext) -> tuple[list[str], list[tuple[str, BinaryContent]], list[str]]:
    """The text files, the images with their names, and what was left out."""
    from pydantic_ai.messages import BinaryContent

    texts, images, skipped = [], [], []
    room = limits.REQUEST_CHARS
    for attachment in job.attachments:
        name, media_type = attachment.name, attachment.media_type.partition(";")[0].strip().lower()
        try:
            if media_type in IMAGE_TYPES:
                images.append((name, BinaryContent(await link.download(attachment), media_type=media_type)))
            elif TEXT_TYPES.fullmatch(media_type):
                text = (await link.download(attachment)).decode("utf-8-sig")
                texts.append(f"Attached file {name}:\n{text[:room]}")
                if len(text) > room:
                    skipped.append(f"{name} (only its first {room:,} characters were read)")
                room = max(0, room - len(text))
            else:
                skipped.append(f"{name} (a model reads only text, and PNG, JPEG, GIF and WebP images)")
        except UnicodeDecodeError:
            skipped.append(f"{name} (not UTF-8 text)")
        except RunFailure as failure:
            skipped.append(f"{name} ({failure})")
    return texts, images, skipped


def request_for(
    job: Job, texts: list[str], images: list[tuple[str, BinaryContent]], skipped: list[str]
) -> ModelRequest:
    from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserContent, UserPromptPart

    left_out = [f"Attachments that you were not given in full: {'; '.join(skipped)}"] if skipped else []
    prompt = "\n\n".join([job.prompt(), *texts, *left_out])
    content: list[UserContent] = [prompt]
    for name, image in images:
        content += [f"Attached image {name}:", image]
    system = [SystemPromptPart(job.instructions)] if job.instructions else []
    return ModelRequest([*system, UserPromptPart(content if images else prompt)])
