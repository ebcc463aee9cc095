"""The root of every error that a user is meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class HiveError(Exception):
    """One line that names the cause and the next step."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, whose frames could hold keys under `%xmode Verbose`.
        return [f"{type(self).__name__}: {self}"]


def describe_failure(error: BaseException) -> str:
    """Our own errors explain themselves; others need their type."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, HiveError) else f"{type(error).__name__}: {error}"


@contextmanager
def file_errors(verb: str, file: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HiveError(
            f"Cannot {verb} {file}: {error.strerror or error}. Check the path and its permissions."
        ) from None
