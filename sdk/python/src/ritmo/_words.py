"""The API's enums as plain words: `bulk` for `PRIORITY_BULK`."""

from typing import Literal

from google.protobuf.descriptor import EnumDescriptor

from ._errors import InvalidError
from .v1 import permits_pb2 as wire

Priority = Literal["urgent", "normal", "bulk"]


def word(enum: EnumDescriptor, number: int) -> str:
    """A value that only a newer coordinator knows is `unspecified`."""
    unspecified = enum.values_by_number[0]
    name: str = enum.values_by_number.get(number, unspecified).name
    return name.removeprefix(unspecified.name.removesuffix("UNSPECIFIED")).lower()


def wire_priority(priority: Priority) -> wire.Priority.ValueType:
    if priority not in ("urgent", "normal", "bulk"):
        raise InvalidError("priority: must be urgent, normal or bulk")
    return wire.Priority.Value(f"PRIORITY_{priority.upper()}")
