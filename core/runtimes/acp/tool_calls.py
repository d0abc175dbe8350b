"""What a person is shown of a tool call before allowing it."""

import difflib
import json
import shlex

from acp.schema import ContentToolCallContent, FileEditToolCallContent, TextContentBlock, ToolCallUpdate


def detail(call: ToolCallUpdate) -> str:
    """The command and the diffs; of any other tool, its whole title, its arguments and its description."""
    content = call.content or []
    command = call.raw_input.get("command") if isinstance(call.raw_input, dict) else None
    parts = [shlex.join(map(str, command)) if isinstance(command, list) else str(command)] if command else []
    parts += [_diff(item) for item in content if isinstance(item, FileEditToolCallContent)]
    if parts:
        return "\n".join(parts)
    # Gemini gives its command only as the title, which is shown shortened.
    parts = [call.title or ""]
    if call.raw_input:
        parts.append(json.dumps(call.raw_input, indent=2, ensure_ascii=False))
    for item in content:
        if isinstance(item, ContentToolCallContent) and isinstance(item.content, TextContentBlock):
            parts.append(item.content.text)
    return "\n".join(parts).strip()


def _diff(edit: FileEditToolCallContent) -> str:
    before = "/dev/null" if edit.old_text is None else edit.path
    lines = difflib.unified_diff(
        (edit.old_text or "").splitlines(), edit.new_text.splitlines(), before, edit.path, lineterm=""
    )
    return "\n".join(lines) or f"--- {before}\n+++ {edit.path}"
