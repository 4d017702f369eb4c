"""The fake CUDA driver's controls, and on top of it a stand-in for the parts of CuPy 14 that an
allocator meets. Importing this puts both in the real ones' places."""

import ctypes
import sys
import threading
from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_int, c_uint64, c_void_p
from types import SimpleNamespace

driver = ctypes.CDLL("libcuda.so.1")


class Usage(ctypes.Structure):
    _fields_ = [("before", c_uint64 * 8), ("streams", c_uint64), ("events", c_uint64)]
    _fields_ += [("contexts", c_uint64)]


class Control(ctypes.Structure):
    """The start of struct fake_control in tests/fake/control.h."""

    _fields_ = [
        ("hold", CFUNCTYPE(c_void_p, c_int, c_void_p)),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(None)),
        ("waiters", CFUNCTYPE(ctypes.c_uint)),
        ("set_patience", CFUNCTYPE(None, ctypes.c_uint)),
        ("peek", CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64)),
        ("calls", CFUNCTYPE(c_uint64, c_char_p)),
        ("violations", CFUNCTYPE(c_uint64)),
        ("first_violation", CFUNCTYPE(c_char_p)),
        ("usage", CFUNCTYPE(Usage, c_int)),
    ]


control = Control.in_dll(driver, "fake_driver_control")


def call(name, *arguments):
    wide = [c_void_p(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(driver, name)(*wide) == 0, name


def peek(address, size):
    out = ctypes.create_string_buffer(size)
    assert control.peek(out, address, size)
    return out.raw


def use_context():
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)


def current_context():
    context = c_void_p()
    call("cuCtxGetCurrent", byref(context))
    return context.value


call("cuInit", 0)
use_context()
control.set_patience(1 << 30)
current = threading.local()
hooks = SimpleNamespace(device=None, pinned=None, pools_freed=0)


class ExternalStream:
    def __init__(self, ptr):
        self.ptr = ptr

    def __enter__(self):
        current.stream = self
        return self

    def __exit__(self, *exception):
        del current.stream


def create_stream():
    handle = c_void_p()
    call("cuStreamCreate", byref(handle), 1)
    return handle.value


class Stream(ExternalStream):
    def __init__(self, ptr=None):
        self.ptr = create_stream() if ptr is None else ptr
        self.device_id = 0 if self.ptr > 2 else -1
        self._foreign_stream_ref = None

    def __del__(self, is_exiting=sys.is_finalizing):
        if self.ptr > 2 and not is_exiting() and self._foreign_stream_ref is None:
            call("cuStreamDestroy_v2", self.ptr)


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes")


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status


class MemoryPool:
    """An empty one."""

    limit = 0
    used_bytes = free_bytes = n_free_blocks = staticmethod(lambda: 0)

    def free_all_blocks(self, stream=None):
        """CuPy's starts the driver."""
        hooks.pools_freed += 1

    def set_limit(self, size=None, fraction=None):
        self.limit = size

    def get_limit(self):
        return self.limit


def pointer(memory, offset):
    return SimpleNamespace(mem=memory, ptr=memory.ptr + offset)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


runtime = SimpleNamespace(is_hip=False, getDevice=lambda: 0, CUDARuntimeError=CUDARuntimeError)
runtime.setDevice = lambda index: use_context()
own_pool, memory_hooks = MemoryPool(), {}
sys.modules["cupy"] = cupy = SimpleNamespace(
    _default_memory_pool=own_pool,
    _default_pinned_memory_pool=MemoryPool(),
    get_default_memory_pool=lambda: cupy._default_memory_pool,
    get_default_pinned_memory_pool=lambda: cupy._default_pinned_memory_pool,
    cuda=SimpleNamespace(
        runtime=runtime,
        driver=SimpleNamespace(ctxGetCurrent=current_context),
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        Stream=Stream,
        MemoryPointer=pointer,
        PinnedMemoryPointer=pointer,
        UnownedMemory=UnownedMemory,
        MemoryPool=MemoryPool,
        PinnedMemoryPool=MemoryPool,
        memory_hook=SimpleNamespace(get_memory_hooks=lambda: memory_hooks),
        get_current_stream=lambda index: getattr(current, "stream", None) or Stream(0),
        set_allocator=lambda function: setattr(hooks, "device", function),
        set_pinned_memory_allocator=lambda function: setattr(hooks, "pinned", function),
    ),
)
