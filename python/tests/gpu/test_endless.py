"""Programs that must run in bounded memory beside a persistent kernel.
The kernel gives up after ten seconds, which is how a wait for the whole device shows."""

import pytest

pytestmark = pytest.mark.usefixtures("real_gpu")

START = '''
import cupy, cupyx, gpumem, torch
gpumem.cupy.install(), gpumem.torch.install()
SIZE, ROUNDS = 16 << 20, 400
persist = cupy.RawKernel("""extern "C" __global__ void persist(volatile int *flags) {
    for (long long start = clock64(); !flags[0];)
        if (clock64() - start > 20000000000) { flags[1] = 1; return; }
}""", "persist")
flags, persistent = cupyx.zeros_pinned(2, "i4"), cupy.cuda.Stream(non_blocking=True)

def run(step, after_a_graph):
    assert step(1) == 1  # loads the kernels, which waits for the device
    if after_a_graph:
        persistent.begin_capture(), persistent.end_capture()
    persist((1,), (1,), (flags.ctypes.data,), stream=persistent)
    results = [step(i) for i in range(ROUNDS)]
    flags[0] = 1
    assert not flags[1], "something waited for the persistent kernel"
    assert results == list(range(ROUNDS))
    assert gpumem.stats().peak_reserved_bytes < ROUNDS * SIZE // 8, gpumem.report()
'''

STEPS = {
    "a CuPy stream for each request": """
def step(i):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.empty(SIZE // 4, "i4")
        array.fill(i)
        return int(array[-1])
""",
    "record_stream on an ExternalStream": """
owner = cupy.cuda.Stream(non_blocking=True)
reader = torch.cuda.ExternalStream(owner.ptr)

def step(i):
    tensor = torch.full((SIZE // 4,), i, dtype=torch.int32, device="cuda")
    reader.wait_stream(torch.cuda.current_stream())
    tensor.record_stream(reader)
    with torch.cuda.stream(reader):
        return tensor[-1].item()
""",
}


@pytest.mark.parametrize("after_a_graph", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_no_allocation_waits_for_a_persistent_kernel(run_script, name, after_a_graph):
    pytest.importorskip("cupy"), pytest.importorskip("torch")
    run_script(f"{START}{STEPS[name]}run(step, {after_a_graph})", GPUMEM_BACKEND="cuda:0")
