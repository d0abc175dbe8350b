"""Reads messages and views as a person would."""


def nodes(node):
    if isinstance(node, dict) and node.get("type") == "overflow":  # a closed menu shows none of its entries
        return
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)


def text_of(surface):
    """All the text in its blocks, buttons included, or else its plain text."""
    texts = [node["text"] for node in nodes(surface.get("blocks")) if isinstance(node.get("text"), str)]
    return "\n".join(texts) or surface.get("text", "")


def buttons(surface):
    """The label of each button, by action id."""
    return {
        node["action_id"]: node["text"]["text"] for node in nodes(surface.get("blocks")) if node.get("type") == "button"
    }
