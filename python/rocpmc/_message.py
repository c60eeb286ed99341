"""Gives the command's JSON the attributes and the types that `messages` declares."""

import html
from collections.abc import Iterator
from functools import cache, cached_property
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from . import _unread
from ._command import Command


class Message:
    """One object of the JSON, which is in `json`. A field becomes an attribute when it is first read."""

    def __init__(self, json: dict[str, Any], command: Command | None = None) -> None:
        self._json = json
        self._command = command

    @cached_property
    def json(self) -> dict[str, Any]:
        return _unread.whole(self._json)

    # A type checker would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            kind = _fields_of(type(self)).get(name)
            if kind is None:
                raise AttributeError(f"{type(self).__name__} has no field {name}")
            self.__dict__[name] = value = _typed(kind, self._json.get(name))
            return value

    def __dir__(self) -> list[str]:
        return [*get_type_hints(type(self)), "json", "to_rows"]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in _plain(self._json).items())})"

    def to_rows(self, path: str) -> list[dict[str, Any]]:
        """Rows for `pandas.DataFrame`: one for each item of a list, such as `kernels` or `kernels.metrics.values`.

        A row also has the plain fields of the items that it is in, under names such as `kernels.name`.
        """
        return list(_rows(self, path.split("."), {}))

    def _repr_html_(self) -> str | None:
        """A notebook shows a report or a comparison as its page."""
        if self._command is None or self._command.name == "plan":
            return None
        page = html.escape(self._command.output("html", 1, 4).decode())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 80vh; border: 0"></iframe>'


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _typed(kind: Any, value: Any) -> Any:
    if isinstance(value, memoryview):
        value = _unread.parse(value)
    origin = get_origin(kind)
    if origin is UnionType:
        return None if value is None else _typed(get_args(kind)[0], value)
    if origin is list:
        return [_typed(get_args(kind)[0], item) for item in value or []]
    if origin is dict:
        return {key: _typed(get_args(kind)[1], item) for key, item in (value or {}).items()}
    return kind() if value is None else kind(value)


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not isinstance(value, list | dict | memoryview)}


def _rows(message: Message, path: list[str], outer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in getattr(message, path[0]):
        if path[1:]:
            yield from _rows(item, path[1:], outer | {f"{path[0]}.{k}": v for k, v in _plain(item._json).items()})
        else:
            yield outer | _plain(item._json)
