"""The errors that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PlaqueError(Exception):
    """Bad input. The message is one sentence that names the file, the cause and, where there is one, the remedy."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status
        """One word for `status.csv`."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


class NothingAnalysed(PlaqueError):
    """Every input failed. Each cause has been logged, and stands in `status.csv`."""


@contextmanager
def concerning(source: object) -> Iterator[None]:
    """Name the file in the errors of code that knows only its content."""
    try:
        yield
    except PlaqueError as error:
        raise PlaqueError(f"{source}: {error}", error.status) from error


@contextmanager
def writing_in(folder: object) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a sentence."""
    try:
        yield
    except OSError as error:
        raise PlaqueError(f"{folder} cannot be written: {error.strerror or error}.") from error
