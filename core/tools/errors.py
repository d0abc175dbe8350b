"""Tools fail with these errors. Their messages hold no secret, and are fit for the agent and for the thread."""


class ServerFailure(Exception):
    """A tool server is missing, or it hung, crashed or flooded."""
