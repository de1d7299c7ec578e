"""Checks what untyped callers give, since protobuf's errors name no field."""

from ._errors import InvalidError


def text_of(field: str, value: object) -> str:
    """An id or a code is often a whole number. `None` stands for no text."""
    if value is None or type(value) is int:
        return "" if value is None else str(value)
    if not isinstance(value, str):
        raise InvalidError(f"{field}: must be a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidError(f"{field}: holds half a character, as of a split emoji") from None
    return value
