"""What people manage: agents, teams, and each issue's assignee and settings."""
