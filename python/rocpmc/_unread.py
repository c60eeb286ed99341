"""Leaves each kernel's metrics as text until they are read, since they are nearly all of a report's JSON."""

import json
from typing import Any

# The command indents its JSON, and no string holds a raw line break, so these match nothing else.
_START, _END = b'\n      "metrics": [\n', b"\n      ]"


def parse_outline(text: bytes) -> dict[str, Any]:
    """Parses `text`, with a memoryview in place of each list of metrics."""
    outline: list[bytes] = []
    unread: list[memoryview] = []
    position = 0
    while (start := text.find(_START, position)) >= 0:
        start = text.index(b"[", start)
        outline += [text[position:start], b'{"unread text": %d}' % len(unread)]
        position = text.index(_END, start) + len(_END)
        unread.append(memoryview(text)[start:position])

    def restore(item: dict[str, Any]) -> object:
        number = item.get("unread text")
        return unread[number] if isinstance(number, int) else item

    fields: dict[str, Any] = json.loads(b"".join([*outline, text[position:]]), object_hook=restore)
    return fields


def parse(unread: memoryview) -> Any:
    return json.loads(bytes(unread))


def whole(fields: dict[str, Any]) -> dict[str, Any]:
    complete: dict[str, Any] = json.loads(json.dumps(fields, default=parse))
    return complete
