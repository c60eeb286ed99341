"""Leaves each kernel, and then its metrics, as text until it is read, since parsing takes longer than the command."""

import json
from dataclasses import dataclass, field
from typing import Any

# The command indents its JSON, and no string holds a raw line break, so these match nothing else.
_KERNELS, _END_OF_KERNEL = b'\n  "kernels": [\n', b"\n    }"
_METRICS, _END_OF_METRICS = b'\n      "metrics": [\n', b"\n      ]"


@dataclass(frozen=True)
class Unread:
    """One value, which lies in `text` from `start` to `end`."""

    text: bytes = field(repr=False)
    start: int
    end: int

    def parse(self) -> Any:
        return json.loads(self.text[self.start : self.end])

    def outline(self) -> dict[str, Any]:
        """Parses an answer but for its kernels, or a kernel but for its metrics."""
        text, is_answer = self.text, self.start == 0
        start = text.find(_KERNELS if is_answer else _METRICS, self.start, self.end)
        if start < 0:
            return dict(self.parse())
        start = text.index(b"[", start)
        if not is_answer:
            end = text.index(_END_OF_METRICS, start) + len(_END_OF_METRICS)
            return self._without(start, end) | {"metrics": Unread(text, start, end)}
        kernels: list[Unread] = []
        end = start
        while not kernels or text[end] == ord(","):
            kernels.append(Unread(text, end + 1, end := text.index(_END_OF_KERNEL, end) + len(_END_OF_KERNEL)))
        return self._without(start, text.index(b"]", end) + 1) | {"kernels": kernels}

    def _without(self, start: int, end: int) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.text[self.start : start] + b"[]" + self.text[end : self.end])
        return fields
