"""Errors that a user can cause, and can mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class EverlearnError(Exception):
    """Something in the input, the model file or the machine. The message names the cause and the way out."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EverlearnError(
            f'{purpose} needs {error.name}, which is not installed. Install it with: pip install "everlearn[{extra}]"'
        ) from error


def no_such(kind: str, given: str, known: Iterable[str]) -> EverlearnError:
    """The error for a name that is not among the known ones."""
    names = sorted(known)
    close = get_close_matches(given, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return EverlearnError(f"There is no {kind} {given!r}.{hint} Choose from: {listing(names, 25) or 'none'}.")


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message: the first few, and a count of the rest."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
