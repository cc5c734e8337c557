"""Errors that tell a user what is wrong, where, and what would be right."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*?)`(.*)", re.DOTALL)
_LISTED_NAMES = 12


class InvalidInput(ValueError):
    """Input that the user can correct. The message is written for them."""


def shown(value: object) -> str:
    """A value as it appears in a message: quoted, and short whatever was sent."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def unknown(what: str, name: str, known: Iterable[str]) -> InvalidInput:
    """An error for a name that does not exist, which offers the nearest one.

    >>> str(unknown("action", "clik", ["click", "play"]))
    "unknown action 'clik'; did you mean 'click'?"
    """
    names = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:100].casefold(), names, n=1)
    if nearest:
        hint = f"did you mean {shown(names[nearest[0]])}?"
    elif names:
        listed = sorted(names.values())
        hint = f"expected one of {', '.join(listed[:_LISTED_NAMES])}{', ...' * (len(listed) > _LISTED_NAMES)}"
    else:
        hint = "there are none"
    return InvalidInput(f"unknown {what} {shown(name)}; {hint}")


def explain(error: Exception, keys: Iterable[str]) -> InvalidInput:
    """Rewords a decoder's error. `keys` are those that a misspelt key may have meant."""
    if isinstance(error, RecursionError):
        return InvalidInput("the JSON is nested too deeply")
    if isinstance(error, UnicodeError):
        return InvalidInput("the text is not valid UTF-8")
    if found := _UNKNOWN_KEY.fullmatch(str(error)):
        return InvalidInput(f"{unknown('key', found[1], keys)}{found[2]}")
    return InvalidInput(str(error)[:300])


DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)


def convert(data: Any, shape: type[T], where: str) -> T:
    """Builds `shape` from parsed data, naming `where` in any error."""
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{where}: {explain(error, getattr(shape, '__struct_fields__', ()))}") from None
