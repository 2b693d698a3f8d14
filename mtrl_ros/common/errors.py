"""The exception type that the package raises for user errors."""


class MtrlError(Exception):
    """Bad input or an impossible request. The message is one line that names the cause."""
