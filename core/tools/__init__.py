"""Agents' tools are MCP servers, which a worker starts, and built-in ones, which the bot answers.

The worker's side is `toolbox`, `servers`, `connection` and `relay`. The bot's side is `handlers`, `built_in`, `web`,
`effects` and `settings`. `calls` has what they say to each other.
"""
