"""What is known about one item, user or category value, merged from its events."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..schemas import limits
from ..schemas.errors import InvalidInput
from ..schemas.values import PARSERS, FieldType

Timed = dict[str, tuple[Any, float]]


class Record(msgspec.Struct, array_like=True):
    """Each attribute and field carries the time it was set, so that the later one wins in any order."""

    id: str
    created: float
    attributes: Timed = {}
    fields: Timed = {}

    def update(self, attributes: Mapping[str, Any], fields: Mapping[str, Any], time: float) -> None:
        self.created = min(self.created, time)
        for known, changes in ((self.attributes, attributes), (self.fields, fields)):
            for name, value in changes.items():
                if name not in known or known[name][1] <= time:
                    known[name] = (value, time)

    def attribute(self, name: str) -> Any:
        return self.attributes.get(name, _MISSING)[0]

    def field(self, name: str) -> Any:
        return self.fields.get(name, _MISSING)[0]

    def parsed(self, name: str, declared: FieldType) -> Any:
        """None if missing, or if it was stored under a declaration that has since changed."""
        value = self.fields.get(name, _MISSING)[0]
        try:
            return None if value is None else PARSERS[declared](value, name)
        except InvalidInput:
            return None


_MISSING = (None, 0.0)

decode_record = msgspec.json.Decoder(Record).decode
encode_record = msgspec.json.Encoder().encode


def merged_records(ours: bytes, theirs: bytes) -> bytes:
    """Of each attribute and field, the later. If together they are too large, ours."""
    record, other = decode_record(ours), decode_record(theirs)
    record.created = min(record.created, other.created)
    for name, (value, time) in other.attributes.items():
        record.update({name: value}, {}, time)
    for name, (value, time) in other.fields.items():
        record.update({}, {name: value}, time)
    merged = encode_record(record)
    return merged if len(merged) <= limits.RECORD_BYTES else ours
