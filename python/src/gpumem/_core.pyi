"""The C extension. A handle is released with its last reference."""

from typing import NewType

Device = NewType("Device", object)
Pool = NewType("Pool", object)
Stream = NewType("Stream", object)
Buffer = NewType("Buffer", object)
_Axes = tuple[int, ...]

LIBRARY: str
VERSION: str

def open_device(selector: str | None, /) -> tuple[Device, str, int]:
    """The device, its backend and its index."""

def check_settings() -> None:
    """Raises ConfigError if gpumem.ini or a GPUMEM_ variable is wrong. It loads no plugin."""

def stats(
    device: Device, kind: int, only: Pool = ..., /
) -> tuple[int, int, int, int, int, int, int]:
    """The fields of Stats, in order."""

def open_pool(device: Device, name: str | None, /) -> tuple[Pool, int]:
    """A new pool of storage, or without a name the default one, and its gpumem_pool pointer."""

def is_asleep(pool: Pool, /) -> bool: ...
def trim_pool(pool: Pool, /) -> None: ...
def compact_pool(pool: Pool, /) -> None: ...
def sleep_pool(pool: Pool, discards: bool, /) -> None: ...
def wake_pool(pool: Pool, /) -> None: ...
def sleep_device(device: Device, discards: bool, /) -> None: ...
def wake_device(device: Device, /) -> None: ...
def report(device: Device, /) -> str: ...
def trim(device: Device, /) -> None: ...
def trim_for(device: Device, client: int, /) -> None: ...
def end_stream(device: Device, native: int, /) -> None: ...
def trim_pinned(device: Device, /) -> None: ...
def count_idle_ranges(device: Device, kind: int, /) -> int:
    """How many ranges of that kind's pools hold no buffer."""

def sync_device(device: Device, /) -> None: ...
def set_budget(device: Device, kind: int, size: int, /) -> None: ...
def create_stream(device: Device, /) -> Stream: ...
def wrap_stream(device: Device, native: int, /) -> Stream: ...
def mark(stream: Stream, /) -> int:
    """The value of a fence behind all that is queued."""

def wait_on_host(stream: Stream, fence: int, /) -> None: ...
def wait_on_stream(home: Stream, fence: int, native: int, /) -> None:
    """Has a framework's stream run behind the fence."""

def record_use_anywhere(buffer: Buffer, /) -> None: ...
def allocate(stream: Stream, size: int, tag: str | None, pool: Pool, /) -> tuple[Buffer, int]:
    """A storage buffer and its address."""

def allocate_on(
    device: Device,
    client: int,
    native: int,
    size: int,
    kind: int,
    tag: str | None,
    pool: Pool = ...,
    /,
) -> tuple[Buffer, int]:
    """A buffer on a framework's stream, and its address, which for pinned memory is the host's."""

def borrow(stream: Stream, address: int, size: int, /) -> Buffer:
    """A buffer of a framework's memory, which the caller keeps allocated."""

def write(stream: Stream, to: Buffer, offset: int, address: int, size: int, /) -> None: ...
def write_file(stream: Stream, to: Buffer, descriptor: int, file_offset: int, /) -> None: ...
def write_file_ranges(
    stream: Stream, ranges: list[tuple[Buffer, int, int, int]], descriptor: int, /
) -> None:
    """A range is a buffer, an offset in it, an offset in the file and a size."""

def read(stream: Stream, address: int, source: Buffer, /) -> None: ...
def copy(stream: Stream, to: Buffer, source: Buffer, /) -> None: ...
def gather(address: int, shape: _Axes, strides: _Axes, item_size: int, swap: int, /) -> bytes:
    """The elements in C order, with each `swap` bytes reversed. Strides count bytes."""

def lend(
    buffer: Buffer,
    device: tuple[int, int],
    code_and_bits: tuple[int, int],
    shape: _Axes,
    strides: _Axes,
    is_versioned: bool,
    is_copy: bool,
    download_on: Stream | None,
    /,
) -> object:
    """A DLPack capsule of the buffer, or with `download_on` of a host copy."""

def describe(capsule: object, /) -> tuple[int, tuple[int, int, int], _Axes, _Axes | None]:
    """A DLPack tensor's address, (code, bits, lanes), shape and strides, without taking it."""
