"""upload() and load() on the host backend."""

import array
import ctypes
import functools
import os

import gpumem
import numpy as np
import pytest

upload = functools.partial(gpumem.upload, device="host")
load = functools.partial(gpumem.load, device="host")

NUMBERS = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 >i2 >u8 >f2 >f4 >c8 >c16".split()
OTHERS = ["M8[s]", ">m8[ms]", "S3", ">U3", "longdouble", [("é", ">i4"), ("b", "<f8", (2,))]]
LAYOUTS = {
    "dense": lambda a: a,
    "fortran": np.asfortranarray,
    "permuted": lambda a: a.transpose(1, 0, 2),
    "reversed": lambda a: a[::-1, ::2, ::-3],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], (2, 5, 4)),
    "0-d": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}


def samples(dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    if whole.dtype.kind == "c":
        whole += 0.5j
    return [layout(whole) for layout in LAYOUTS.values()]


def check(result, expected):
    native = expected.astype(expected.dtype.newbyteorder("="))
    assert (result.shape, result.nbytes) == (native.shape, native.nbytes)
    assert result.dtype == str(native.dtype)
    back = result.numpy()
    assert back.dtype == native.dtype and np.array_equal(back, native)
    assert np.array_equal(np.frombuffer(result.tobytes(), native.dtype), native.ravel())


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


@pytest.mark.parametrize("dtype", NUMBERS + OTHERS, ids=str)
def test_numpy_arrays_and_their_files(dtype, tmp_path):
    for sample in samples(dtype):
        check(upload(sample), sample)
        np.save(tmp_path / "a.npy", sample)
        check(load(tmp_path / "a.npy"), sample)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_buffers_and_dlpack_tensors(dtype):
    for sample in samples(dtype):
        check(upload(memoryview(sample)), sample)
        if sample.dtype.isnative:
            check(upload(OnlyDLPack(sample)), sample)


def test_standard_library_buffers_and_scalars():
    check(upload(b"abc"), np.array([97, 98, 99], "u1"))
    check(upload(b""), np.array([], "u1"))
    check(upload(array.array("d", [1.5, 2])), np.array([1.5, 2]))
    check(upload((ctypes.c_int32.__ctype_be__ * 2)(1, 2)), np.array([1, 2], "i4"))
    check(upload(np.float32(3)), np.array(3, "f4"))


def test_the_source_is_free_on_return():
    source = bytearray(os.urandom(1 << 20)) * 20
    expected = bytes(source)
    result = upload(source)
    source[:] = b"resized"
    assert result.tobytes() == expected


def test_a_producer_from_before_dlpack_1():
    source = OnlyDLPack(np.arange(3))
    source.__dlpack__ = lambda stream=None: np.arange(3).__dlpack__()
    check(upload(source), np.arange(3))
    source.__dlpack_device__ = lambda: (2, 0)
    with pytest.raises(TypeError, match="is on a device"):
        upload(source)


@pytest.mark.parametrize(
    "source, message",
    [
        ([1, 2], "numpy.asarray"),
        ("weights.npy", "gpumem.load"),
        (np.array([None]), "Python objects"),
        (np.ma.array([1], mask=[True]), "mask"),
        ((ctypes.c_void_p * 2)(), "not a number"),
    ],
)
def test_what_cannot_be_uploaded(source, message):
    with pytest.raises(TypeError, match=message):
        upload(source)


def test_an_upload_that_can_never_fit_is_refused_before_it_is_gathered():
    with pytest.raises(gpumem.OutOfMemoryError):
        upload(np.broadcast_to(np.uint8(1), (1 << 50,)))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_at_an_offset(version, tmp_path):
    with open(tmp_path / "a", "wb") as file:
        file.write(b"xyz")
        np.lib.format.write_array(file, np.arange(5), version)
    check(load(tmp_path / "a", offset=3), np.arange(5))


def test_raw_files(tmp_path):
    path, values = tmp_path / "raw", np.arange(5_000_000, dtype="f4")
    path.write_bytes(b"odd" + values.tobytes())
    for dtype in ("float32", "<f4", np.float32, np.dtype("f4"), "torch.float32"):
        check(load(path, dtype=dtype, shape=(2, 3), offset=7), values[1:7].reshape(2, 3))
    check(load(path, dtype="f4", shape=(), offset=7), values[1, ...])
    check(load(path, dtype="f4", offset=3), values)
    check(load(path, dtype=">u4", offset=3), values.view(">u4"))
    check(load(path, dtype="f4", offset=path.stat().st_size), values[:0])


def test_numbers_and_bfloat16_need_no_numpy(run_script, tmp_path):
    np.save(tmp_path / "a.npy", np.array([1, 2], ">u2"))
    (tmp_path / "raw").write_bytes(b"\x80\x3f\x00\x40")
    run_script(f"""
        import os, sys, gpumem
        sys.modules["numpy"] = None
        os.chdir({str(tmp_path)!r})
        assert memoryview(gpumem.load("a.npy", device="host").tobytes()).cast("H").tolist() == [1, 2]
        raw = gpumem.load("raw", dtype="bfloat16", device="host")
        again = gpumem.upload(raw, device="host")
        assert (again.dtype, again.shape, again.tobytes().hex()) == ("bfloat16", (2,), "803f0040")
    """)


def npy(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode()


def npy_of(descr="'<f4'", shape="(2,)"):
    return npy(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}")


def test_npy_headers_of_python_2(tmp_path):
    descr = """[(u'3L', '<i2', (2L,)), ("it's 4L", '|u1')]"""
    (tmp_path / "old").write_bytes(npy_of(descr, "(3L, 1L)") + bytes(range(15)))
    expected = np.frombuffer(bytes(range(15)), [("3L", "<i2", (2,)), ("it's 4L", "u1")])
    check(load(tmp_path / "old"), expected.reshape(3, 1))


@pytest.mark.parametrize(
    "contents, options, message",
    [
        (b"", {}, "not a .npy file"),
        (b"PK\3\4", {}, "zip archive"),
        (npy_of()[:8], {}, "cut short"),
        (npy_of()[:30], {}, "cut short"),
        (b"\x93NUMPY\x09\0\0\0\0\0", {}, "version 9"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", {}, "the limit"),
        (npy("print(1)"), {}, "damaged"),
        (npy("[" * 60000), {}, "damaged"),
        (npy_of(shape="(1.5,)"), {}, "damaged"),
        (npy_of(descr="'|O'"), {}, "Python objects"),
        (npy_of(descr="'nonsense'"), {}, "unknown dtype"),
        (npy_of(descr="'(2,)f4'") + bytes(16), {}, "one element"),
        (npy_of(shape="(-1,)"), {}, "negative"),
        (npy_of(shape=f"(0, {2**70})"), {}, "too large"),
        (npy_of() + bytes(7), {}, "takes 8 bytes, and it has 7"),
        (npy_of() + bytes(8), {"dtype": "u1"}, "leave out dtype"),
        (bytes(7), {"dtype": "f4"}, "whole number"),
        (bytes(8), {"dtype": "f4", "shape": 3}, "takes 12 bytes"),
        (bytes(8), {"dtype": "f4", "shape": (1,) * 65}, "64 dimensions"),
        (bytes(8), {"dtype": "f4", "offset": 9}, "outside"),
        (bytes(8), {"dtype": "f4", "offset": -1}, "outside"),
        (bytes(8), {"dtype": "S"}, "one element"),
        (bytes(8), {"shape": 2}, "needs a dtype"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_leaks_nothing(contents, options, message, tmp_path):
    (tmp_path / "bad").write_bytes(contents)
    before = gpumem.stats("host").live_count, len(os.listdir("/proc/self/fd"))
    with pytest.raises(ValueError, match=f"bad': .*{message}"):
        load(tmp_path / "bad", **options)
    assert (gpumem.stats("host").live_count, len(os.listdir("/proc/self/fd"))) == before


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="not a regular file"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "missing")
