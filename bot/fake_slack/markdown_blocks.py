"""Reads a Markdown block as Slack is reported to: it becomes several blocks, and its code notifies nobody."""

from markdown_it import MarkdownIt

# Tables are left as paragraphs. They change neither count, and the parser fills up short rows without limit.
_PARSER = MarkdownIt("commonmark", {"html": False})
_BLOCK_PARSER = MarkdownIt("commonmark", {"html": False}).disable("inline")


def expanded(markdown: str) -> int:
    """Returns how many blocks Slack makes of it: one for each heading and rule, and one for each stretch between."""
    count, is_in_stretch = 0, False
    for token in _BLOCK_PARSER.parse(markdown):
        if token.type in ("heading_open", "hr"):
            count, is_in_stretch = count + 1, False
        elif token.type in ("paragraph_open", "fence", "code_block") and not is_in_stretch:
            count, is_in_stretch = count + 1, True
    return max(count, 1)


def without_code(markdown: str) -> str:
    inline = (token for block in _PARSER.parse(markdown) for token in block.children or ())
    return " ".join(token.content for token in inline if token.type != "code_inline")
