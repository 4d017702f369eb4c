"""upload() and load() on a real GPU, taken by PyTorch and CuPy on their own allocators."""

import ctypes
import gc
import importlib.util

import gpumem
import numpy as np
import pytest

MIB = 1 << 20
SPIN_CYCLES = 400_000_000  # about 0.2 s


@pytest.mark.usefixtures("real_gpu")
def test_with_pytorch_and_cupy(run_cases):
    for module in ("torch", "cupy"):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    run_cases("case_", GPUMEM_BACKEND="cuda:0")


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


def case_both_take_the_same_memory_and_keep_it_alive(torch, cupy):
    gc.collect()
    before = gpumem.stats().live_bytes
    array = gpumem.upload(np.arange(1000, dtype="f4"))
    tensor, taken = torch.from_dlpack(array), cupy.from_dlpack(array)
    legacy = torch.from_dlpack(array.__dlpack__())
    assert tensor.data_ptr() == taken.data.ptr == legacy.data_ptr() == array._address
    assert tensor.device == torch.device("cuda:0")
    assert cupy.from_dlpack(array, copy=True).data.ptr != array._address
    del array, legacy
    tensor += 1
    del tensor
    assert gpumem.stats().live_bytes - before == 4000
    assert np.array_equal(taken.get(), np.arange(1, 1001))
    del taken
    assert gpumem.stats().live_bytes == before


@pytest.mark.parametrize("dtype", "? u1 i4 i8 f2 f4 >f8 c8".split())
def case_types_and_shapes(torch, cupy, dtype, tmp_path):
    whole = np.arange(12).reshape(3, 4).astype(dtype)
    for sample in (whole, whole.T, whole[::-1, ::2], whole[:0], whole[1, 1, ...]):
        np.save(tmp_path / "a.npy", sample)
        for array in (gpumem.upload(sample), gpumem.load(tmp_path / "a.npy")):
            for back in (
                torch.from_dlpack(array).cpu().numpy(),
                cupy.from_dlpack(array).get(order="A"),
                np.from_dlpack(array, device="cpu"),
            ):
                assert back.dtype.name == sample.dtype.name and np.array_equal(back, sample)


def case_pytorch_tensors_as_sources(torch, tmp_path):
    plain = torch.randn(5, 7)
    lazy = torch.complex(plain, plain).conj()
    for source in (
        plain.bfloat16().t(),
        plain.pin_memory()[1:, ::2],
        torch.nn.Parameter(plain),
        plain[0, 0],
        plain[:0],
        lazy,
        lazy.imag,
    ):
        assert torch.equal(torch.from_dlpack(gpumem.upload(source)).cpu(), source)
    with pytest.raises(TypeError, match="is on a device"):
        gpumem.upload(plain.cuda())
    plain.bfloat16().view(torch.int16).numpy().tofile(tmp_path / "raw")
    loaded = gpumem.load(tmp_path / "raw", dtype=torch.bfloat16, shape=plain.shape)
    assert torch.equal(torch.from_dlpack(loaded).cpu(), plain.bfloat16())


def case_large_transfers(torch, tmp_path):
    values = np.arange(64 * MIB + 3, dtype="i4")
    np.save(tmp_path / "a.npy", values)
    expected = torch.arange(len(values), dtype=torch.int32, device="cuda")
    assert torch.equal(torch.from_dlpack(gpumem.upload(values)), expected)
    loaded = gpumem.load(tmp_path / "a.npy")
    assert torch.equal(torch.from_dlpack(loaded), expected)
    assert np.array_equal(loaded.numpy(), values)


def hold_up_uploads(torch, stream):
    """Makes the stream of uploads wait for a kernel that spins on `stream`."""
    from gpumem import _devices, _paths

    capsule = _devices.open_device(None).transfers
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    handle = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"gpumem.stream")
    native = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    uploads = native(("gpumem_stream_native", ctypes.CDLL(str(_paths.library()))))(handle)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SPIN_CYCLES)
    torch.cuda.ExternalStream(uploads).wait_stream(stream)


@pytest.mark.parametrize("consumer", ["torch-default", "torch-side", "cupy-own", "cupy-per-thread"])
def case_the_consumer_runs_behind_an_upload_that_is_held_up(torch, cupy, consumer):
    values = np.random.default_rng().integers(1 << 30, size=1024)
    busy, side = torch.cuda.Stream(), torch.cuda.Stream()
    warm = gpumem.upload(np.zeros_like(values))
    hold_up_uploads(torch, busy)
    array = gpumem.upload(values)
    assert not busy.query(), "the upload blocked the host, so this case shows nothing"
    if consumer.startswith("torch"):
        with torch.cuda.stream(side if consumer == "torch-side" else torch.cuda.default_stream()):
            seen = torch.from_dlpack(array).cpu().numpy()
    else:
        with cupy.cuda.Stream(
            non_blocking=True
        ) if consumer == "cupy-own" else cupy.cuda.Stream.ptds:
            seen = cupy.from_dlpack(array).get()
    assert np.array_equal(seen, values)
    del warm


def case_memory_is_not_reused_under_a_busy_consumer(torch):
    gpumem.trim()
    out = torch.zeros(MIB, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(gpumem.upload(np.full(MIB, 1, "i4")))
        torch.cuda._sleep(SPIN_CYCLES)
        out.copy_(tensor)
        del tensor
    following = [gpumem.upload(np.full(MIB, 2, "i4")) for _ in range(4)]
    torch.cuda.synchronize()
    assert np.unique(out.cpu().numpy()).tolist() == [1]
    del following


def case_a_download_sees_the_consumers_writes(torch):
    array = gpumem.upload(np.zeros(4, "f4"))
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(array)
        tensor += 1
        torch.cuda._sleep(SPIN_CYCLES)
        tensor += 1
    assert array.numpy().tolist() == [2] * 4


def case_a_cupy_stream_may_be_dropped_before_what_it_took(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        taken = cupy.from_dlpack(gpumem.upload(np.arange(4)))
    stream.synchronize()
    del stream
    gpumem.trim()
    assert taken.get().tolist() == [0, 1, 2, 3]
    del taken
    gpumem.trim()
    assert gpumem.upload(b"still works").tobytes() == b"still works"
