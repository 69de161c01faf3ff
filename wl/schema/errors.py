"""The one exception that users are meant to see."""


class WlError(Exception):
    """Something the user can fix. The message is one line that names the file, the row and the cause."""
