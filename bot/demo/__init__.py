"""The demo runs the unmodified bot on the stand-in for Slack. Only the command line imports it."""
