"""The real PyTorch on the fake driver, which has two GPUs. It needs a build of PyTorch for CUDA 13,
and no GPU."""

import ctypes
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
if not (torch.version.cuda or "").startswith("13."):
    pytest.skip("PyTorch is not built for CUDA 13", allow_module_level=True)

TESTS = Path(__file__).parent
sys.path.insert(0, str(TESTS / "gpu"))

import gpumem  # noqa: E402
from torch_support import MIB, block, compiler_command  # noqa: E402


@pytest.fixture
def preloaded(environment, tmp_path):
    library = tmp_path / "libcuda.so.1"
    sources = [TESTS / "fake_cudart.cpp", *Path(environment["LD_LIBRARY_PATH"]).glob("*.o")]
    command = [*compiler_command(), "-Wl,-soname,libcuda.so.1", *sources, "-o", library]
    subprocess.run(command, check=True)
    return {"LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": str(library), "GPUMEM_BACKEND": "cuda"}


def test_what_needs_no_kernel_results(run_script, preloaded):
    files = [str(TESTS / f"gpu/test_torch_{name}.py") for name in ("snapshots", "mempools")]
    source = f"import pytest; raise SystemExit(pytest.main(['-qp', 'no:cacheprovider', *{files}]))"
    assert "skipped" not in run_script(source, **preloaded)


def test_copies_and_pinned_memory(run_script, preloaded):
    file = str(TESTS / "gpu/test_torch_copies.py")
    source = f"import pytest; raise SystemExit(pytest.main(['-qp', 'no:cacheprovider', {file!r}]))"
    assert " passed" in run_script(source, **preloaded, PYTHONPATH=str(TESTS))


def test_pinning_comes_after_installing(run_script, preloaded):
    source = """
        import gpumem, pytest, torch
        tensor = torch.arange(9).pin_memory()
        with pytest.raises(gpumem.Error, match="before the first CUDA or pinned tensor"):
            gpumem.torch.install()
        assert tensor.is_pinned() and tensor.cuda(non_blocking=True).tolist() == list(range(9))
        """
    run_script(source, **preloaded)


FIRST_CALLS = [
    "small.cuda(non_blocking=True)",
    "large.cuda(non_blocking=True)",
    "large.pin_memory(); small.cuda(non_blocking=True)",
    "small.copy_(torch.empty_like(small, device='cuda'), non_blocking=True)",
    "large.copy_(torch.empty_like(large, device='cuda'), non_blocking=True)",
    "small[:0].pin_memory().cuda(non_blocking=True).cpu()",
    "small.pin_memory().to('cuda:1', non_blocking=True)",
    "small.is_pinned()",
    "torch._C._host_emptyCache()",
    "torch.cuda.empty_cache()",
    "torch.cuda.init(); torch._C._host_emptyCache(); torch.cuda.empty_cache()",
    "torch.cuda.init(); torch.cuda.host_memory_stats(); torch.cuda.memory_summary()",
    "torch.cuda.reset_peak_host_memory_stats()",
    "torch.cuda.reset_accumulated_host_memory_stats()",
    "torch.cuda.init(); torch.cuda.reset_peak_memory_stats(); torch.cuda.max_memory_allocated()",
    "torch.cuda.init(); torch.cuda.memory_snapshot()",
    "torch.cuda.memory._record_memory_history(); torch.cuda.memory._snapshot()",
    "torch.cuda.MemPool().snapshot()",
    "torch.cuda.ipc_collect()",
    "torch.empty(0, device='cuda').record_stream(torch.cuda.Stream())",
    "torch.cuda.set_per_process_memory_fraction(0.5)",
]


def test_any_call_may_be_the_first(run_script, preloaded):
    """Each finds the adapter's tables empty. The children share one import of PyTorch."""
    source = f"""
        import os, traceback, gpumem, torch
        for call in {FIRST_CALLS}:
            if not os.fork():
                try:
                    gpumem.torch.install()
                    small, large = torch.arange(9), torch.arange(1 << 20)
                    exec(call)
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
            assert os.wait()[1] == 0, call
        """
    run_script(source, **preloaded)


def test_data_parallel_steps_and_rebuilds_its_buckets(run_script, preloaded, tmp_path):
    """The model has no matrix product, since cuBLAS does not run here."""
    source = f"""
        import gpumem, torch
        gpumem.torch.install()
        torch.distributed.init_process_group("gloo", "file://{tmp_path}/a", rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.PReLU(1 << 20).cuda(), [0])
        for _ in range(3):
            output = model(torch.ones(1, 1 << 20))
            output.backward(output.detach())
        print(model._has_rebuilt_buckets, torch.cuda.get_allocator_backend())
        torch.distributed.destroy_process_group()
        """
    assert run_script(source, **preloaded, GLOO_SOCKET_IFNAME="lo").endswith("True gpumem\n")


@pytest.mark.parametrize("allocator", ["stock", "gpumem"])
def test_load_file(run_script, preloaded, allocator):
    options = ["-qp", "no:cacheprovider", "-o", "python_functions=bytes_"]
    options.append(str(TESTS / "gpu/test_torch_load.py"))
    source = f"import pytest; raise SystemExit(pytest.main({options}))"
    run_script(source, **preloaded, ALLOCATOR=allocator)


def test_two_gpus(run_cases, preloaded):
    run_cases("two_", **preloaded)


def test_graphs(run_cases, preloaded):
    run_cases("graphs_", **preloaded)


def test_faults(run_cases, preloaded):
    run_cases("faults_", **preloaded)


@pytest.fixture
def driver():
    import fake_cuda

    gpumem.torch.install()
    yield fake_cuda
    assert fake_cuda.control.first_violation() == b""


def can_use(driver, index, tensor):
    """Calls `can_use`, which is entry 21 of struct fake_control."""
    entries = ctypes.cast(ctypes.byref(driver.control), ctypes.POINTER(ctypes.c_void_p))
    call = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)
    return call(entries[21])(index, tensor.data_ptr(), tensor.nbytes)


@pytest.mark.parametrize("keeps_workspace", [False, True])
def graphs_that_are_dropped_leave_nothing_behind(driver, keeps_workspace):
    """cuBLAS's workspace is allocated in the first capture, and may outlive that graph."""
    workspace, usages = None, []
    for _ in range(20):
        graph, workspace = torch.cuda.CUDAGraph(), workspace if keeps_workspace else None
        with torch.cuda.graph(graph):
            workspace = workspace or [block(32 * MIB)]
            block(MIB // 4)
        graph.replay()
        usages.append(bytes(driver.control.usage(0)))
    assert set(usages[2:]) == {usages[2]}


def graphs_leave_a_recorded_external_stream_waiting_for_no_other(driver):
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        block(1)
    endless, reader = driver.create_stream(), torch.cuda.ExternalStream(driver.create_stream())
    reserved, gate = torch.cuda.memory_reserved(), driver.control.hold(0, endless)
    for _ in range(32):  # too few to make an allocation wait, which here would never end
        block(16 * MIB).record_stream(reader)
    driver.control.release(gate)
    assert torch.cuda.memory_reserved() - reserved <= 64 * MIB


def graphs_leave_their_results_and_give_the_rest_back(driver):
    values, graph = torch.arange(MIB), torch.cuda.CUDAGraph()
    source = values.cuda()
    with torch.cuda.graph(graph):
        result = source.clone()
        block(100 * MIB)
    graph.replay()
    reserved = torch.cuda.memory_reserved()
    del graph
    torch.cuda.empty_cache()
    assert reserved - torch.cuda.memory_reserved() >= 80 * MIB
    assert result.cpu().equal(values)


def two_gpus_copy_each_way(driver):
    values = torch.arange(MIB)
    assert values.to("cuda:0").to("cuda:1").clone().to("cuda:0").cpu().equal(values)


def two_gpus_share_pinned_memory_that_outlasts_eithers_copy(driver):
    values, stream = torch.arange(MIB), torch.cuda.Stream(1)
    source, gate = values.pin_memory(), driver.control.hold(1, stream.cuda_stream)
    try:
        with torch.cuda.stream(stream):
            result = source.to("cuda:1", non_blocking=True)
        del source
        torch.zeros(MIB, dtype=torch.int64, pin_memory=True)
    finally:
        driver.control.release(gate)
    stream.synchronize()
    assert result.cpu().equal(values)


@pytest.mark.parametrize("nth", [1, 2, 4])
@pytest.mark.parametrize("is_upload", [False, True])
def faults_in_a_copy_leave_it_to_pytorch(driver, is_upload, nth):
    """Entries 13 and 14 of struct fake_control are `fail` and `injected_failures`."""
    entries = ctypes.cast(ctypes.byref(driver.control), ctypes.POINTER(ctypes.c_void_p))
    types = (ctypes.c_char_p, ctypes.c_uint64, ctypes.c_int, ctypes.c_bool)
    fail = ctypes.CFUNCTYPE(None, *types)(entries[13])
    count_failures = ctypes.CFUNCTYPE(ctypes.c_uint64)(entries[14])
    values = torch.arange(MIB) + nth
    source = values if is_upload else values.cuda()
    fail(b"cuMemcpyAsync", nth, 1, False)
    before = count_failures()
    result = source.to("cuda" if is_upload else "cpu")
    assert count_failures() == before + 1 and result.cpu().equal(values)


@pytest.mark.parametrize("size", [100, 8 * MIB])
def two_gpus_run_a_kernel_that_writes_to_the_other(driver, size):
    launches = (ctypes.c_int * 2).in_dll(driver.driver, "fake_kernel_launches")
    source, target, before = block(size, "cuda:0"), block(2 * size, "cuda:1"), launches[0]
    target[::2].copy_(source)
    assert launches[0] > before and can_use(driver, 0, target) and can_use(driver, 0, source)


@pytest.mark.parametrize("no_split", [False, True])
@pytest.mark.parametrize("kind", ["default", "own", "external"])
def two_gpus_record_each_others_streams(driver, kind, no_split):
    with torch.cuda.device(1):
        stream = torch.cuda.current_stream() if kind == "default" else torch.cuda.Stream()
        if kind == "external":
            stream = torch.cuda.ExternalStream(driver.create_stream())
    pool = torch.cuda.MemPool(no_split=no_split)
    with torch.cuda.use_mem_pool(pool):
        tensor = block(12 * MIB, "cuda:0")
        address, gate = tensor.data_ptr(), driver.control.hold(1, stream.cuda_stream)
        try:
            tensor.record_stream(stream)
            del tensor
            other = block(12 * MIB, "cuda:0")
        finally:
            driver.control.release(gate)
        assert other.data_ptr() != address
        stream.synchronize()
        if kind == "external":
            with torch.cuda.device(1):
                driver.call("cuStreamDestroy_v2", stream.cuda_stream)
        assert block(12 * MIB, "cuda:0").data_ptr() == address
