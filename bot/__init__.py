"""Everything that speaks Slack: listeners, views, delivery, the command line and the stand-in for Slack."""

import core  # noqa: F401 (it makes the old import paths of both packages work)
