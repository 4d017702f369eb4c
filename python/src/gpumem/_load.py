"""From a .npy or raw file to an array on a device."""

from __future__ import annotations

import ast
import operator
import os
import re
import stat
from collections.abc import Iterable
from typing import NamedTuple

from . import _core, _dtypes
from ._array import Array, checked_size
from ._devices import open_device
from ._host import address_of

_NPY_MAGIC = b"\x93NUMPY"
_MAX_HEADER = 65535
_SWAP_CHUNK = 16 << 20
# A string, as group 1, or else the L that Python 2 put after a long integer.
_STRING_OR_LONG_SUFFIX = re.compile(r"""('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)|(?<=\d)L\b""")


class _Contents(NamedTuple):
    dtype: _dtypes.DType
    is_swapped: bool
    shape: tuple[int, ...]
    offset: int
    fortran: bool = False


def _parse_element(description: object) -> tuple[_dtypes.DType, bool]:
    dtype, is_swapped = _dtypes.parse(description)
    if not dtype.size or getattr(dtype.numpy, "subdtype", None):
        raise ValueError(f"dtype {dtype.name} is not one element of a fixed size")
    return dtype, is_swapped


def _read_npy_header(file: int, start: int) -> _Contents:
    preamble = os.pread(file, 12, start)
    if not preamble.startswith(_NPY_MAGIC):
        if preamble.startswith(b"PK\3\4"):
            raise ValueError("it is a zip archive, as .npz and .pt are; upload() its arrays")
        raise ValueError("it is not a .npy file; give a dtype to load it as raw data")
    if len(preamble) < 12:
        raise ValueError("its .npy header is cut short")
    version = preamble[6]
    if version not in (1, 2, 3):
        raise ValueError(f"it has .npy version {version}, and only 1 to 3 are known")
    text_start = 10 if version == 1 else 12
    length = int.from_bytes(preamble[8:text_start], "little")
    if length > _MAX_HEADER:
        raise ValueError(f"its .npy header has {length} bytes, and the limit is {_MAX_HEADER}")
    text = os.pread(file, length, start + text_start)
    if len(text) < length:
        raise ValueError("its .npy header is cut short")
    try:
        source = text.decode("utf-8" if version == 3 else "latin-1")
        header = ast.literal_eval(_STRING_OR_LONG_SUFFIX.sub(r"\1", source))
        description, fortran = header["descr"], header["fortran_order"]
        shape = tuple(map(operator.index, header["shape"]))
        if not isinstance(description, str):
            from numpy.lib.format import descr_to_dtype

            description = descr_to_dtype(description)
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        raise ValueError(f"its .npy header is damaged: {text[:100]!r}") from None
    try:
        dtype, is_swapped = _parse_element(description)
    except TypeError as error:
        raise ValueError(error) from None
    return _Contents(dtype, is_swapped, shape, start + text_start + length, bool(fortran))


def _describe_raw(
    file: int, available: int, dtype: object, shape: int | Iterable[int] | None, offset: int
) -> _Contents:
    element, is_swapped = _parse_element(dtype)
    if os.pread(file, len(_NPY_MAGIC), offset) == _NPY_MAGIC:
        raise ValueError("it is a .npy file, whose header is not data; leave out dtype and shape")
    if shape is None:
        if available % element.size:
            raise ValueError(f"{available} bytes are not a whole number of {element.name}")
        shape = available // element.size
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    return _Contents(element, is_swapped, tuple(map(operator.index, lengths)), offset)


def _describe(
    file: int, dtype: object, shape: int | Iterable[int] | None, offset: int
) -> _Contents:
    about = os.fstat(file)
    if not stat.S_ISREG(about.st_mode):
        raise ValueError("it is not a regular file")
    if not 0 <= offset <= about.st_size:
        raise ValueError(f"the offset {offset} is outside its {about.st_size} bytes")
    if dtype is not None:
        contents = _describe_raw(file, about.st_size - offset, dtype, shape, offset)
    elif shape is None:
        contents = _read_npy_header(file, offset)
    else:
        raise ValueError("a shape is for raw data, which also needs a dtype")
    needed, available = (
        checked_size(contents.shape, contents.dtype),
        about.st_size - contents.offset,
    )
    if needed > available:
        raise ValueError(
            f"{contents.dtype.name} of shape {contents.shape} takes {needed} bytes, "
            f"and it has {available} from offset {contents.offset}"
        )
    return contents


def _write_swapped(array: Array, file: int, contents: _Contents) -> None:
    step = max(_SWAP_CHUNK // contents.dtype.size, 1) * contents.dtype.size
    for done in range(0, array.nbytes, step):
        size = min(step, array.nbytes - done)
        stored = os.pread(file, size, contents.offset + done)
        if len(stored) < size:
            raise OSError("the file shrank while it was being loaded")
        if contents.dtype.stored_as is None:
            native = _core.gather(address_of(stored), (size,), (1,), 1, contents.dtype.swap_unit)
        else:
            import numpy

            elements = numpy.frombuffer(stored, contents.dtype.stored_as)
            native = elements.astype(contents.dtype.numpy).tobytes()
        _core.write(array._home, array._buffer, done, address_of(native), size)


def load(
    path: str | bytes | os.PathLike[str],
    *,
    dtype: object = None,
    shape: int | Iterable[int] | None = None,
    offset: int = 0,
    device: str | None = None,
) -> Array:
    """Reads a .npy file to the device or, given `dtype`, raw data in C order.

    Either starts `offset` bytes into the file. Raw data without a `shape` is all the rest, flat.
    """
    # Opening a named pipe would otherwise wait for a writer.
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        try:
            contents = _describe(file, dtype, shape, operator.index(offset))
        except ValueError as error:
            raise ValueError(f"cannot load {os.fsdecode(path)!r}: {error}") from None
        array = Array(open_device(device), contents.shape, contents.dtype, contents.fortran)
        if contents.is_swapped and array.nbytes:
            _write_swapped(array, file, contents)
        else:
            _core.write_file(array._home, array._buffer, file, contents.offset)
        return array._mark_written()
    finally:
        os.close(file)
