"""These pure functions turn records into Block Kit.

Most of Beckon's wording in Slack is here. The reasons for a refused field or a failed run are worded where they arise.
"""
