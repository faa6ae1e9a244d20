"""The one error that users are meant to see."""


class OddflowError(Exception):
    """A usage or input error. Its text is one line that names the cause and, where there is one, the fix."""
