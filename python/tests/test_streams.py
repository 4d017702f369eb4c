"""Stream order and stream lifetimes, on the fake CUDA driver. It runs queued work as late as it
can, and counts any use of a destroyed stream as a violation."""

import ctypes
import gc
import os
import pickle
import threading
import time

import gpumem
import numpy as np
import pytest
from gpumem import _core

MIB = 1 << 20


def test_on_the_fake_driver(run_cases, environment):
    run_cases("case_", **environment)


def test_graphs_on_the_fake_driver(run_cases, environment):
    """A process that has made a graph shares less, so these have one to themselves."""
    run_cases("graph_", **environment)


def test_installing_for_cupy_starts_nothing(run_script, environment):
    script = """
        import fake_cuda as fake, gpumem
        calls = fake.control.calls(None)
        gpumem.cupy.install()
        assert fake.control.calls(None) == calls and not fake.hooks.pools_freed
    """
    run_script(script, **environment)


def test_exit_with_memory_alive(run_script, environment):
    script = """
        import fake_cuda as fake, gpumem
        gpumem.cupy.install()
        kept = []
        for stream in fake.Stream(), fake.Stream(2), fake.ExternalStream(fake.create_stream()):
            with stream:
                kept += [fake.hooks.device(9), fake.hooks.pinned(9), kept]
                kept.append(gpumem.upload(b"x").__dlpack__(stream=stream.ptr))
    """
    run_script(script, **environment)


@pytest.fixture
def fake():
    import fake_cuda

    gpumem.cupy.install()
    gpumem.upload(b"starts the stream of uploads")

    def count_streams():
        gc.collect()
        gpumem.trim()
        return fake_cuda.control.usage(0).streams

    before = count_streams()
    yield fake_cuda
    assert count_streams() == before
    assert fake_cuda.control.violations() == 0, fake_cuda.control.first_violation()
    assert gpumem.stats().live_count == gpumem.stats(kind="pinned").live_count == 0


def address_in(capsule):
    return _core.describe(capsule)[0]


@pytest.mark.parametrize("handle", [None, 1, 2, "own", "bare"])
def case_the_consumer_runs_behind_the_upload(fake, handle):
    data = os.urandom(4096)
    with fake.Stream() as own:
        bare = fake.Stream()
        handle = {"own": own.ptr, "bare": bare.ptr}.get(handle, handle)
        array = gpumem.upload(data)
        assert array.__dlpack_device__() == (2, 0)
        address = address_in(array.__dlpack__(stream=-1))
        fake.call("cuStreamSynchronize", handle or 0)
        assert fake.peek(address, 4096) != data
        assert address_in(array.__dlpack__(stream=handle)) == address
        fake.call("cuStreamSynchronize", handle or 0)
        assert fake.peek(address, 4096) == data
        del array, bare


@pytest.mark.parametrize("is_named", [True, False])
def case_exported_memory_is_not_reused_under_a_busy_consumer(fake, is_named):
    stream = fake.Stream()
    capsule = gpumem.upload(bytes(MIB)).__dlpack__(stream=stream.ptr if is_named else None)
    address = address_in(capsule)
    fake.control.run()
    gate = fake.control.hold(0, stream.ptr)
    fake.call("cuMemsetD8Async", address, 7, MIB, stream.ptr)
    del stream
    del capsule
    assert gpumem.stats().live_count == 0
    following = [gpumem.upload(b"\1" * MIB) for _ in range(4)]
    following[-1].tobytes()
    fake.control.release(gate)
    fake.control.run()
    assert [set(each.tobytes()) for each in following] == [{1}] * 4


def case_downloads_and_copies_see_the_consumers_writes(fake):
    array = gpumem.upload(bytes(8))
    with fake.Stream() as stream:
        address = address_in(array.__dlpack__(stream=stream.ptr))

    def copied():
        capsule = array.__dlpack__(copy=True)
        assert address_in(capsule) != address
        return fake.peek(address_in(capsule), 8)

    ways = [array.tobytes, array.numpy, lambda: np.from_dlpack(array, device="cpu"), copied]
    for value, way in enumerate(ways, 1):
        fake.call("cuMemsetD8Async", address, value, 8, stream.ptr)
        assert bytes(way()) == bytes([value]) * 8
    with pytest.raises(BufferError, match="without a copy"):
        array.__dlpack__(dl_device=(1, 0), copy=False)
    for handle in (0, -2, 2**64):
        with pytest.raises(ValueError, match="no stream"):
            array.__dlpack__(stream=handle)


def case_a_wait_lets_other_threads_run(fake):
    array = gpumem.upload(b"abc")
    array.__dlpack__()
    gate = fake.control.hold(0, None)
    thread = threading.Thread(target=array.tobytes)
    thread.start()
    while thread.is_alive() and not fake.control.waiters():
        time.sleep(0.001)
    was_waiting = thread.is_alive()
    fake.control.release(gate)
    thread.join()
    assert was_waiting


@pytest.mark.parametrize("handle", [0, 2, None])
def case_cupy_reuses_memory_on_its_stream_only(fake, handle):
    with fake.Stream(handle) as stream:
        gate = fake.control.hold(0, stream.ptr)
        addresses = {fake.hooks.device(8 * MIB).ptr for _ in range(50)}
    with fake.Stream():
        other = fake.hooks.device(8 * MIB).ptr
    fake.control.release(gate)
    assert len(addresses) == 1 and other not in addresses


def case_cupy_memory_waits_for_a_reader_on_another_stream(fake):
    reader, out = fake.Stream(), fake.hooks.device(MIB)
    with fake.Stream() as home:
        memory = fake.hooks.device(MIB)
    fake.call("cuMemsetD8Async", memory.ptr, 1, MIB, home.ptr)
    fake.control.run()
    gate = fake.control.hold(0, reader.ptr)
    fake.call("cuMemcpyAsync", out.ptr, memory.ptr, MIB, reader.ptr)
    del memory, home
    following = [gpumem.upload(bytes(MIB)) for _ in range(4)]
    following[-1].tobytes()
    fake.control.release(gate)
    fake.control.run()
    assert set(fake.peek(out.ptr, MIB)) == {1}


def case_short_lived_streams_do_not_pile_up(fake):
    def churn(count):
        for _ in range(count):
            with fake.Stream() as stream:
                fake.hooks.device(MIB)
                gpumem.upload(b"x").__dlpack__(stream=stream.ptr)
            fake.control.run()
        return fake.control.usage(0)

    early, late = churn(50), churn(300)
    assert late.streams == early.streams
    assert late.events < early.events + 100


def case_an_external_stream_may_be_destroyed_at_any_time(fake):
    handle = fake.create_stream()
    with fake.ExternalStream(handle):
        memory, pinned = fake.hooks.device(MIB), fake.hooks.pinned(MIB)
    gate, address = fake.control.hold(0, handle), memory.ptr
    fake.call("cuMemcpyAsync", address, pinned.ptr, MIB, handle)
    fake.call("cuStreamDestroy_v2", handle)
    del memory, pinned
    with fake.Stream() as successor:
        assert successor.ptr == handle and fake.hooks.device(MIB).ptr != address
    fake.control.release(gate)


def case_an_allocation_gives_its_thread_a_context(fake):
    seen = []
    thread = threading.Thread(
        target=lambda: seen.extend([fake.hooks.device(1), fake.current_context()])
    )
    thread.start()
    thread.join()
    assert seen.pop() == fake.current_context()


def case_each_thread_has_its_own_default_stream(fake):
    kept, gates = [], []

    def work():
        fake.use_context()
        with fake.Stream(2):
            gates.append(fake.control.hold(0, 2))
            kept.append((fake.hooks.device(MIB), fake.hooks.device(8 * MIB).ptr))

    for _ in range(2):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    for gate in gates:
        fake.control.release(gate)
    assert kept[0][1] != kept[1][1]


def case_pinned_memory_waits_for_the_copies_that_read_it(fake):
    with fake.Stream() as stream:
        device, pinned = fake.hooks.device(64), fake.hooks.pinned(64)
        ctypes.memset(pinned.ptr, 5, 64)
        gate = fake.control.hold(0, stream.ptr)
        fake.call("cuMemcpyAsync", device.ptr, pinned.ptr, 64, stream.ptr)
        del pinned
        following = fake.hooks.pinned(64)
        ctypes.memset(following.ptr, 6, 64)
    fake.control.release(gate)
    fake.control.run()
    assert fake.peek(device.ptr, 64) == b"\5" * 64


def case_sizes_and_tags(fake):
    assert fake.hooks.device(0).ptr == fake.hooks.pinned(0).ptr == 0
    with pytest.raises(OverflowError):
        fake.hooks.device(-1)
    with pytest.raises(fake.OutOfMemoryError):
        fake.hooks.device(2**64 - 1)
    with gpumem.tag("spectra"):
        memory = fake.hooks.device(np.int64(1000))
    assert memory.mem.size == gpumem.stats().live_bytes == 1000
    assert "spectra" in gpumem.report()


@pytest.mark.parametrize("kind", ["storage", "pinned"])
def case_running_out_raises_what_cupy_catches(fake, kind):
    allocate = fake.hooks.device if kind == "storage" else fake.hooks.pinned
    expected = fake.OutOfMemoryError if kind == "storage" else fake.CUDARuntimeError
    gpumem.set_budget(64 * MIB, kind=kind)
    try:
        garbage = [allocate(40 * MIB)]
        garbage.append(garbage)
        with pytest.raises(expected, match="budget of 64.00 MiB") as caught:
            allocate(40 * MIB)
        del garbage
        assert allocate(40 * MIB).ptr
    finally:
        gpumem.set_budget(None, kind=kind)
    again = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(again, gpumem.OutOfMemoryError) and str(again) == str(caught.value)
    assert kind == "storage" or again.status == 2


def graph_keeps_what_cupy_allocates_in_its_capture(fake):
    graph, runnable = ctypes.c_void_p(), ctypes.c_void_p()
    with fake.Stream() as stream:
        fake.hooks.device(MIB)
        fake.call("cuStreamBeginCapture_v2", stream.ptr, 2)
        fake.call("cuMemsetD8Async", fake.hooks.device(MIB).ptr, 7, MIB, stream.ptr)
        fake.call("cuStreamEndCapture", stream.ptr, ctypes.byref(graph))
        fake.call("cuGraphInstantiateWithFlags", ctypes.byref(runnable), graph, 0)
        fake.call("cuGraphDestroy", graph)
        gpumem.trim()
        later = fake.hooks.device(MIB)
        fake.call("cuMemsetD8Async", later.ptr, 1, MIB, stream.ptr)
        fake.call("cuGraphLaunch", runnable, stream.ptr)
        fake.call("cuGraphExecDestroy", runnable)
    fake.control.run()
    assert set(fake.peek(later.ptr, MIB)) == {1}
    del later
    gpumem.trim()
    assert gpumem.stats().reserved_bytes == 0


def graph_leaves_a_stream_for_each_request_waiting_for_no_other(fake):
    with fake.Stream() as endless:
        fake.call("cuStreamBeginCapture_v2", endless.ptr, 2)
        fake.call("cuStreamEndCapture", endless.ptr, ctypes.byref(graph := ctypes.c_void_p()))
        fake.call("cuGraphDestroy", graph)
    gate = fake.control.hold(0, endless.ptr)
    for _ in range(32):  # too few to make an allocation wait, which here would never end
        with fake.Stream():
            fake.hooks.device(16 * MIB)
    fake.control.release(gate)
    assert gpumem.stats().reserved_bytes <= 64 * MIB
    gpumem.trim()


def case_a_foreign_stream_goes_on_after_its_wrapper(fake):
    handle = fake.create_stream()
    with fake.Stream(handle) as wrapper:
        wrapper._foreign_stream_ref = handle
        address = fake.hooks.device(16 * MIB).ptr
    del wrapper
    gate = fake.control.hold(0, handle)
    fake.call("cuStreamDestroy_v2", handle)
    with fake.Stream() as successor:
        assert successor.ptr == handle and fake.hooks.device(16 * MIB).ptr != address
    fake.control.release(gate)
    gpumem.trim()
