"""Schedules, follow-ups and watches start agents while nobody is typing. Each is one more way to make a trigger."""
