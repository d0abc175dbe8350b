"""Who runs, when, and for whom. Nothing here knows Slack."""
