"""Leaves each kernel, and then its metrics, as text until it is read, since parsing takes longer than the command."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

# The command indents its JSON, and no string holds a raw line break, so these match nothing else.
_KERNELS, _END_OF_KERNEL = b'\n  "kernels": [\n', b"\n    }"
# A long text is found several times as fast as a short one.
_NEXT_KERNEL = _END_OF_KERNEL + b',\n    {\n      "name": "'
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
        # The kernels are the last field.
        ends, last = [start], text.rindex(_END_OF_KERNEL) + len(_END_OF_KERNEL)
        while (end := text.find(_NEXT_KERNEL, ends[-1])) >= 0:
            ends.append(end + len(_END_OF_KERNEL))
        kernels = [Unread(text, before + 1, end) for before, end in pairwise([*ends, last])]
        return self._without(start, text.index(b"]", last) + 1) | {"kernels": kernels}

    def _without(self, start: int, end: int) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.text[self.start : start] + b"[]" + self.text[end : self.end])
        return fields
