"""These pure functions turn records into Block Kit. A refused field's reason, and a failure's, are worded at their source."""
