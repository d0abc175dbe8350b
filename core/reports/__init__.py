"""Reads what the views show. Nothing here changes a record."""
