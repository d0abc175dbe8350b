"""What comes from Slack: the socket, messages, history, lookups and downloads."""
