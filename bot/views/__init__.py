"""Pure functions from records to Block Kit. All of Beckon's wording in Slack lives here."""
