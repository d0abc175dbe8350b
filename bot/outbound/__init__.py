"""What goes to Slack: the outbox's posts, modals and Home tabs, and user groups."""
