"""The open devices."""

from __future__ import annotations

import functools

from . import _core

STORAGE, PINNED = 0, 3


class Device:
    def __init__(self, handle: _core.Device, backend: str, index: int) -> None:
        self.handle = handle
        self.backend = backend
        self.index = index
        self.name = f"{backend}:{index}"

    @functools.cached_property
    def transfers(self) -> _core.Stream:
        """The stream that uploads run on."""
        return _core.create_stream(self.handle)


_by_selector: dict[str | None, Device] = {}


def find_open_device(name: str) -> Device | None:
    return _by_selector.get(name)


def open_device(selector: str | None) -> Device:
    """Opens it through the process-wide runtime, so that all callers share its pools."""
    if selector is not None and not isinstance(selector, str):
        raise TypeError(f'a device is a str such as "cuda:0", or None, not {selector!r}')
    device = _by_selector.get(selector)
    if device is None:
        opened = Device(*_core.open_device(selector))
        device = _by_selector[selector] = _by_selector.setdefault(opened.name, opened)
    return device
