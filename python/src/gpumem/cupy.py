"""Makes gpumem CuPy's allocator, for device memory and pinned memory."""

from __future__ import annotations

import gc
import operator
import sys
from collections.abc import Callable
from typing import Any

import cupy

from . import _core, _errors, _scopes, _tags
from ._accounting import read_stats
from ._devices import PINNED, STORAGE, Device, find_open_device, open_device

__all__ = ["install"]

_cuda = cupy.cuda
_hooks = _cuda.memory_hook.get_memory_hooks
_UNIT = 512
_BACKEND = "hip" if _cuda.runtime.is_hip else "cuda"
_ERROR_MEMORY_ALLOCATION = 2
_CLIENT = int.from_bytes(b"cupy", "big")
# CuPy caches the plans that these make, with their work areas, for whoever next has that shape.
_FFT_PLANNERS = ("_exec_fft", "_get_cufft_plan_nd")


class _Explained(_errors.OutOfMemoryError):
    """Has gpumem's message, where CuPy's classes would make up their own."""

    def __init__(self, message: str) -> None:
        BaseException.__init__(self, message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class OutOfMemoryError(_Explained, _cuda.memory.OutOfMemoryError):  # type: ignore[misc, name-defined]
    """What CuPy's own code catches to try a way that takes less memory."""


class OutOfPinnedMemoryError(_Explained, _cuda.runtime.CUDARuntimeError):  # type: ignore[misc, name-defined]
    """What CuPy's own code catches to copy from pageable memory instead."""

    status = _ERROR_MEMORY_ALLOCATION


class _Pinned:
    """What a PinnedMemoryPointer needs of its memory."""

    __slots__ = ("owner", "ptr", "size")

    def __init__(self, owner: object, ptr: int, size: int) -> None:
        self.owner = owner
        self.ptr = ptr
        self.size = size

    def __int__(self) -> int:
        return self.ptr


def _pool_for(device: Device) -> tuple[_core.Pool, ...]:
    """The entered pool's handle, or nothing for the default pool."""
    pool = _scopes.current(device)
    if not pool:
        return ()
    caller = sys._getframe()
    while caller.f_globals is globals() and caller.f_back:
        caller = caller.f_back
    return () if caller.f_code.co_name in _FFT_PLANNERS else (pool._handle,)


def _device(index: int) -> Device:
    return open_device(f"{_BACKEND}:{index}")


def _current_device() -> Device:
    return _device(_cuda.runtime.getDevice())


def _checked(size: int) -> int:
    size = operator.index(size)
    if not 0 <= size < 2**64:
        raise OverflowError(f"cannot allocate {size} bytes")
    return size


def _allocate(index: int, size: int, kind: int, failure: type[_Explained]) -> tuple[object, int]:
    """Returns what keeps the memory, and its address."""
    if size == 0:
        return None, 0
    opened = _device(index)
    device = opened.handle
    pool = _pool_for(opened) if kind == STORAGE else ()
    if _BACKEND == "cuda" and not _cuda.driver.ctxGetCurrent():
        _cuda.runtime.setDevice(index)  # as after cudaMalloc, the thread may now call the driver
    request = device, _CLIENT, _cuda.get_current_stream(index).ptr, size, kind, _tags.current
    try:
        return _core.allocate_on(*request, *pool)
    except _errors.OutOfMemoryError:
        # CuPy's own pool does as much before it gives up. The room may be held by arrays in
        # reference cycles, by that pool, or by work that takes longer than gpumem waits.
        gc.collect()
        _pool._original.free_all_blocks()
        _pinned_pool._original.free_all_blocks()
        _core.sync_device(device)
    try:
        return _core.allocate_on(*request, *pool)
    except _errors.OutOfMemoryError as error:
        raise failure(str(error)) from None


class _Account:
    """What CuPy's arrays hold of one device. A finalizer may run in the middle of any call, so
    there is no lock. Each update is one statement without a call, which the GIL keeps whole."""

    requested = 0
    used = 0  # with each size rounded up, as CuPy's own pool counts


def _rounded(size: int) -> int:
    return -(-size // _UNIT) * _UNIT


class _Memory(_cuda.UnownedMemory):  # type: ignore[misc, name-defined]
    __slots__ = ("account", "charge")
    identity = "Memory"  # how CuPy tells device memory from managed memory

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        self.account.requested -= self.size
        self.account.used -= self.charge
        if self.charge and not is_exiting():
            for hook in _hooks().values():
                facts = {"device_id": self.device_id, "mem_size": self.charge, "mem_ptr": self.ptr}
                hook.free_preprocess(**facts, pmem_id=id(self))
                hook.free_postprocess(**facts, pmem_id=id(self))


class MemoryPool(_cuda.MemoryPool):  # type: ignore[misc, name-defined]
    """What cupy.get_default_memory_pool() gives after install(). Like CuPy's own, it answers for
    the current device.

    CuPy's own pool still has the older arrays. It also keeps the limit, so that one holds whether
    it was set before install(), after it or by CUPY_GPU_MEMORY_LIMIT.
    """

    def __init__(self, original: Any) -> None:
        super().__init__()
        self._original = original
        self._accounts: dict[int, _Account] = {}

    def _account(self, index: int) -> _Account:
        return self._accounts.get(index) or self._accounts.setdefault(index, _Account())

    def malloc(self, size: int) -> Any:
        size, index, hooks = _checked(size), _cuda.runtime.getDevice(), _hooks()
        if not hooks:
            return self._malloc(size, index)
        facts = {"device_id": index, "size": size, "mem_size": _rounded(size)}
        result = {"mem_ptr": 0, "pmem_id": 0}
        for hook in hooks.values():
            hook.malloc_preprocess(**facts)
        try:
            pointer = self._malloc(size, index)
            result = {"mem_ptr": pointer.ptr, "pmem_id": id(pointer.mem)}
            return pointer
        finally:
            for hook in hooks.values():
                hook.malloc_postprocess(**facts, **result)

    def _malloc(self, size: int, index: int) -> Any:
        account, charge = self._account(index), _rounded(size)
        account.used += charge  # first, so that two threads cannot both take the last of a limit
        try:
            limit = self._original.get_limit()
            if limit and charge:
                self._keep_within(limit, charge)
            owner, address = _allocate(index, size, STORAGE, OutOfMemoryError)
        except BaseException:
            account.used -= charge
            raise
        memory = _Memory(address, size, owner, index)
        memory.account, memory.charge = account, charge
        account.requested += size
        return _cuda.MemoryPointer(memory, 0)

    def _keep_within(self, limit: int, charge: int) -> None:
        if self.used_bytes() + self._original.free_bytes() <= limit:
            return
        gc.collect()
        self._original.free_all_blocks()
        used = self.used_bytes()
        if used > limit:
            raise OutOfMemoryError(str(_cuda.memory.OutOfMemoryError(charge, used - charge, limit)))

    def used_bytes(self) -> int:
        """CuPy's own arrays, each rounded up to 512 bytes."""
        return self._account(_cuda.runtime.getDevice()).used + int(self._original.used_bytes())

    def free_bytes(self) -> int:
        """What is reserved and idle, whoever freed it, as far as the limit lets CuPy have it."""
        device, limit = _current_device(), self.get_limit()
        counts, account = read_stats(device, STORAGE), self._account(device.index)
        live = counts.live_bytes - counts.asleep_bytes + account.used - account.requested
        idle = max(0, counts.reserved_bytes - live) + int(self._original.free_bytes())
        return min(idle, max(0, limit - self.used_bytes())) if limit else idle

    def total_bytes(self) -> int:
        return self.used_bytes() + self.free_bytes()

    def n_free_blocks(self) -> int:
        idle = _core.count_idle_ranges(_current_device().handle, STORAGE)
        return idle + int(self._original.n_free_blocks())

    def free_all_blocks(self, stream: Any = None) -> None:
        """Streams share their memory here, so this frees that of all, whichever is named."""
        self._original.free_all_blocks(stream)
        _core.trim_for(_current_device().handle, _CLIENT)

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        """Caps used_bytes(). gpumem.set_budget() caps what all frameworks reserve together."""
        self._original.set_limit(size, fraction)

    def get_limit(self) -> int:
        return int(self._original.get_limit())


class PinnedMemoryPool(_cuda.PinnedMemoryPool):  # type: ignore[misc, name-defined]
    """What cupy.get_default_pinned_memory_pool() gives after install()."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self._original = original
        self._devices: set[int] = set()  # unlike device memory, this has one pool for them all

    def malloc(self, size: int) -> Any:
        size, index = _checked(size), _cuda.runtime.getDevice()
        owner, address = _allocate(index, size, PINNED, OutOfPinnedMemoryError)
        self._devices.add(index)
        return _cuda.PinnedMemoryPointer(_Pinned(owner, address, size), 0)

    def n_free_blocks(self) -> int:
        handles = [_device(index).handle for index in self._devices.copy()]
        idle = sum(_core.count_idle_ranges(handle, PINNED) for handle in handles)
        return idle + int(self._original.n_free_blocks())

    def free_all_blocks(self) -> None:
        self._original.free_all_blocks()  # which also drops the sources of finished copies
        for index in self._devices.copy():
            _core.trim_pinned(_device(index).handle)


_pool = MemoryPool(cupy.get_default_memory_pool())
_pinned_pool = PinnedMemoryPool(cupy.get_default_pinned_memory_pool())


def _end_stream(
    stream: Any,
    destroy: Callable[[Any], None] = _cuda.Stream.__del__,
    is_exiting: Callable[[], bool] = sys.is_finalizing,
) -> None:
    """Replaces Stream.__del__, so that the next stream with this handle can take the memory over
    without a wait for the whole device. A stream from from_external() lives on."""
    if not is_exiting() and getattr(stream, "_foreign_stream_ref", None) is None:
        device = find_open_device(f"{_BACKEND}:{stream.device_id}")
        if device:
            _core.end_stream(device.handle, stream.ptr)
    destroy(stream)


def install() -> None:
    """From now on CuPy takes its device and pinned memory from gpumem, and its default pools
    answer for that memory.

    Arrays that exist already stay valid, in CuPy's own pool. It does not start the driver, and
    calling it again does no harm.
    """
    _cuda.set_allocator(_pool.malloc)
    _cuda.set_pinned_memory_allocator(_pinned_pool.malloc)
    _cuda.Stream.__del__ = _end_stream
    cupy._default_memory_pool, cupy._default_pinned_memory_pool = _pool, _pinned_pool
