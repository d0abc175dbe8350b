"""The records and the rules. Nothing here reads a clock, a file or the database."""
