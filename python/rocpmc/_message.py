"""Gives the command's JSON the attributes and the types that `messages` declares."""

import html
from collections.abc import Iterator
from functools import cache, cached_property
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from ._command import Command
from ._unread import Unread


class Message:
    """One object of the JSON, which is in `json`. A field becomes an attribute when it is first read."""

    def __init__(self, json: dict[str, Any] | Unread, command: Command | None = None) -> None:
        self._source = json
        self._command = command

    @cached_property
    def json(self) -> dict[str, Any]:
        return self._source.parse() if isinstance(self._source, Unread) else self._source

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self._source.outline() if isinstance(self._source, Unread) else self._source

    # A type checker would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            kind = _fields_of(type(self)).get(name)
            if kind is None:
                raise AttributeError(f"{type(self).__name__} has no field {name}")
            self.__dict__[name] = value = _typed(kind, self._fields.get(name))
            return value

    def __dir__(self) -> list[str]:
        return [*get_type_hints(type(self)), "json", "to_rows"]

    def __repr__(self) -> str:
        plain = (f"{name}={value!r}" for name, value in _columns(self._fields).items() if "." not in name)
        return f"{type(self).__name__}({', '.join(plain)})"

    def to_rows(self, path: str) -> list[dict[str, Any]]:
        """Rows for `pandas.DataFrame`: one for each item of a list, such as `kernels` or `kernels.metrics.values`.

        The fields of an object in an item have names such as `time.relative`. A row also has the fields of the items
        that it is in, under names such as `kernels.name`.
        """
        return list(_rows(self, path.split("."), {}))

    def _repr_html_(self) -> str | None:
        """A notebook shows a report or a comparison as its page, as long as the recordings give the same answer."""
        if self._command is None or self._command.name == "plan" or not isinstance(self._source, Unread):
            return None
        page = self._command.page_of(self._source.text)
        style = "width: 100%; height: 80vh; border: 0"
        return page and f'<iframe sandbox srcdoc="{html.escape(page)}" style="{style}"></iframe>'


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _typed(kind: Any, value: Any) -> Any:
    origin = get_origin(kind)
    if origin is UnionType:
        return None if value is None else _typed(get_args(kind)[0], value)
    if origin is list:
        item_kind, items = get_args(kind)[0], value.parse() if isinstance(value, Unread) else value or []
        # Nothing but a message or a plain value is in a list.
        return [item_kind(item) for item in items]
    if origin is dict:
        return {key: _typed(get_args(kind)[1], item) for key, item in (value or {}).items()}
    return kind() if value is None else kind(value)


def _columns(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            columns |= _columns(value, f"{prefix}{name}.")
        elif not isinstance(value, list | Unread):
            columns[prefix + name] = value
    return columns


def _rows(message: Message, path: list[str], outer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    name, rest = path[0], path[1:]
    value = getattr(message, name)
    for position, item in enumerate(value if isinstance(value, list) else [] if value is None else [value]):
        fields = item._fields if isinstance(item, Message) else {name: item}
        # An item that has only lists, as a pass does, is known by its position.
        columns = _columns(fields, f"{name}." if rest else "") or {f"{name}.position": position}
        yield from _rows(item, rest, outer | columns) if rest else [outer | columns]
