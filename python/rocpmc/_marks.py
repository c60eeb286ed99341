"""Marks parts of a program for `rocpmc run --once`. In any other process they do nothing."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def _library() -> ctypes.CDLL | None:
    paths = os.environ.get("ROCP_TOOL_LIBRARIES", "").split(":")
    return next((ctypes.CDLL(path) for path in paths if path.endswith("/librocpmc-tool.so")), None)


@contextmanager
def capture() -> Iterator[None]:
    """Counts the kernels that are launched meanwhile. It is meant for `run --once --paused`."""
    if library := _library():
        library.rocpmc_begin_capture()
    try:
        yield
    finally:
        if library:
            library.rocpmc_end_capture()


@contextmanager
def region(name: str) -> Iterator[None]:
    """Puts the kernels that this thread launches meanwhile in a range, for `--region` and `--by region`."""
    if library := _library():
        library.rocpmc_push_range(name.encode(errors="replace"))
    try:
        yield
    finally:
        if library:
            library.rocpmc_pop_range()
