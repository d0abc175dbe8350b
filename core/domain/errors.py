"""The one kind of error that the command line shows without a traceback."""


class SetupError(Exception):
    """Something that whoever runs Beckon must fix. The message says what, and how."""
