"""The exception type for invalid input, and one-line formatting of other exceptions."""

from pydantic import ValidationError


class PhaselineError(Exception):
    """Invalid input. The message is one line that names the file or argument and the cause."""


def describe_error(error: Exception) -> str:
    """Format a library's or the operating system's exception as one line."""
    if isinstance(error, ValidationError):
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"]))
        message = details["msg"].removeprefix("Value error, ")
        return f"{location}: {message}" if location else message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).split()) or type(error).__name__
