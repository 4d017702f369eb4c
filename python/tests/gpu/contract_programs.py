"""Runs seeded random programs that are right only by the rules of PyTorch's and CuPy's allocators.

Those keep a cache for each stream, and the programs rely on all that follows from it:
- An owner is a framework on a stream handle. Freed memory may serve its owner at once, so a stream
  waits for the unrecorded readers of its freed memory, but only when the owner next allocates.
- Emptying a cache waits for the whole device, so it may come at any time.
- A graph may name a freed workspace until the cache is emptied or its owner next allocates.

The exit status is 1 if any data was wrong, or if the readers were too seldom held to tell.
"""

from __future__ import annotations

import argparse
import collections
import ctypes
import fcntl
import os
import random
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import cupy
import numpy
import torch

MIB = 1 << 20
UNITS = (512, 64 << 10, MIB, 8 * MIB, 8 * MIB)
HOLD_CYCLES = 50_000_000  # about 30 ms, which outlasts a round's steps
SETTLE_SECONDS = 300e-6  # enough for a fill on a stream that nothing holds
ROUNDS = 8
STEPS = 30
TENSORS = 12
SAMPLES = 64  # that a reading takes, evenly spaced
ALLOCATING_LANES = 5  # the default stream, two of PyTorch's own and two external ones
LANES = 7  # and one of each kind that only reads
NON_BLOCKING = 1

Owner = tuple[str, int]


@dataclass(eq=False)
class Lane:
    stream: Any
    is_external: bool
    hold: Any = None  # the event behind its last sleep


@dataclass
class Tensor:
    data: Any
    owner: Owner
    stamp: int
    written: Any
    unrecorded_readings: list[Any] = field(default_factory=list)  # the event behind each
    recorded_lanes: list[Lane] = field(default_factory=list)


class Machine:
    """What all the programs of a process share."""

    def __init__(self, allocator: str) -> None:
        self.gpumem: Any = None
        if allocator == "gpumem":
            import gpumem

            gpumem.torch.install()
            gpumem.cupy.install()
            self.gpumem = gpumem
        rows = 2 * (ROUNDS * STEPS + TENSORS)
        self.readings = torch.empty((rows, SAMPLES), dtype=torch.int32, device="cuda")
        assert (torch.cuda.get_allocator_backend() == "gpumem") == (allocator == "gpumem")
        self.driver = ctypes.CDLL("libcuda.so.1")
        # PyTorch hands out its 32 streams in turn, so asking for each program would alias them.
        self.own = [torch.cuda.default_stream(), *(torch.cuda.Stream() for _ in range(3))]
        self.captures = torch.cuda.Stream()
        self.uploads = torch.cuda.Stream()
        self.cupy_streams = {0: cupy.cuda.Stream.null}
        for stream in self.own[1:]:
            self.cupy_streams[stream.cuda_stream] = cupy.cuda.Stream.from_external(stream)
        self.warm_up()

    def warm_up(self) -> None:
        """Loading a kernel can wait for the device, which would let the readers through."""
        torch.cuda._sleep(1)
        for unit in UNITS:
            self.sample(self.empty("torch", 0, unit // 4).fill_(1), 0)
        self.sample(self.empty("cupy", 0, MIB).fill_(1), 0)
        self.sample(self.upload(MIB, 1), 0)
        torch.cuda.synchronize()

    def empty(self, framework: str, handle: int, count: int) -> Any:
        """`handle` is PyTorch's current stream."""
        if framework == "torch":
            return torch.empty(count, dtype=torch.int32, device="cuda")
        with self.cupy_streams[handle]:
            return torch.from_dlpack(cupy.empty(count, "int32"))

    def upload(self, count: int, stamp: int) -> Any:
        array = numpy.full(count, stamp, "int32")
        if self.gpumem:
            return torch.from_dlpack(self.gpumem.upload(array, device="cuda:0"))
        return torch.from_numpy(array).cuda()

    def sample(self, data: Any, row: int) -> None:
        """It allocates nothing, so any stream can do it."""
        self.readings[row].copy_(data[:: data.numel() // SAMPLES])

    def new_external_lane(self) -> Lane:
        handle = ctypes.c_void_p()
        error = self.driver.cuStreamCreate(ctypes.byref(handle), NON_BLOCKING)
        assert not error, f"cuStreamCreate gave {error}"
        return Lane(torch.cuda.ExternalStream(handle.value), is_external=True)

    def destroy(self, lane: Lane) -> None:
        error = self.driver.cuStreamDestroy_v2(ctypes.c_void_p(lane.stream.cuda_stream))
        assert not error, f"cuStreamDestroy gave {error}"


class Program:
    def __init__(self, machine: Machine, seed: int, has_graphs: bool) -> None:
        self.machine = machine
        self.random = random.Random(seed)
        self.has_graphs = has_graphs
        self.lanes = [
            machine.new_external_lane() if i % 2 else Lane(machine.own[i // 2], is_external=False)
            for i in range(LANES)
        ]
        self.held: list[int] = []
        self.tensors: dict[int, Tensor] = {}
        self.last_stamp = 0
        self.expected: list[int] = []  # by row of the readings
        self.owed_waits: dict[Owner, list[Any]] = collections.defaultdict(list)
        self.windows: list[tuple[Owner, Any]] = []  # unrecorded readings of freed memory
        self.graph: Any = None
        self.workspace: Any = None
        self.graph_done = machine.captures.record_event()
        self.tally: collections.Counter[str] = collections.Counter()

    def any_count(self) -> int:
        return self.random.choice(UNITS) * self.random.randint(1, 4) // 4

    def new_stamp(self) -> int:
        self.last_stamp += 1
        return self.last_stamp

    def expect(self, data: Any, stamp: int) -> None:
        self.machine.sample(data, len(self.expected))
        self.expected.append(stamp)

    def count_overtaking(self, owner: Owner, written: Any) -> None:
        """Counts a write that finishes while another owner's freed memory is yet to be read."""
        deadline = time.perf_counter() + SETTLE_SECONDS
        while not written.query():
            if time.perf_counter() > deadline:
                return
        if any(other != owner and not reading.query() for other, reading in self.windows):
            self.tally["overtaking writes"] += 1

    # ---- Tensors

    def allocate(self, slot: int) -> None:
        lane = self.lanes[self.random.randrange(ALLOCATING_LANES)]
        framework = "cupy" if not lane.is_external and self.random.random() < 0.4 else "torch"
        owner = (framework, lane.stream.cuda_stream)
        for event in self.owed_waits.pop(owner, ()):
            lane.stream.wait_event(event)
        stamp = self.new_stamp()
        with torch.cuda.stream(lane.stream):
            data = self.machine.empty(*owner, self.any_count()).fill_(stamp)
        self.tensors[slot] = Tensor(data, owner, stamp, lane.stream.record_event())
        self.count_overtaking(owner, self.tensors[slot].written)

    def read(self, tensor: Tensor) -> None:
        index = self.random.choice(self.held if self.random.random() < 0.7 else range(LANES))
        lane = self.lanes[index]
        lane.stream.wait_event(tensor.written)
        with torch.cuda.stream(lane.stream):
            if index in self.held and (lane.hold is None or lane.hold.query()):
                torch.cuda._sleep(HOLD_CYCLES)
                lane.hold = lane.stream.record_event()
            self.expect(tensor.data, tensor.stamp)
        is_recorded = self.random.random() < 0.25
        if is_recorded:
            tensor.data.record_stream(lane.stream)
            tensor.recorded_lanes.append(lane)
        # record_stream does nothing for an array that PyTorch took from CuPy.
        if not is_recorded or tensor.owner[0] == "cupy":
            tensor.unrecorded_readings.append(lane.stream.record_event())

    def release(self, slot: int) -> None:
        tensor = self.tensors.pop(slot)
        tensor.data = None
        self.owed_waits[tensor.owner] += tensor.unrecorded_readings
        self.windows += [(tensor.owner, reading) for reading in tensor.unrecorded_readings]

    def step_tensor(self, slot: int) -> None:
        if slot not in self.tensors:
            self.allocate(slot)
            return
        if self.random.random() < 0.8:
            self.read(self.tensors[slot])
        if self.random.random() < 0.75:
            self.release(slot)

    # ---- Graphs

    def capture(self) -> None:
        """It avoids torch.cuda.graph, which would wait for the device and empty the cache."""
        stream = self.machine.captures
        stream.wait_event(self.graph_done)
        self.graph = torch.cuda.CUDAGraph()
        stamp = self.new_stamp()
        with torch.cuda.stream(stream):
            self.workspace = self.machine.empty("torch", stream.cuda_stream, self.any_count())
            self.graph.capture_begin()
            self.expect(self.workspace.fill_(stamp).clone(), stamp)
            self.graph.capture_end()
        self.graph_done = stream.record_event()

    def launch(self) -> None:
        stream = self.random.choice(self.lanes).stream
        stream.wait_event(self.graph_done)
        with torch.cuda.stream(stream):
            self.graph.replay()
        self.graph_done = stream.record_event()
        self.tally["launches over a freed workspace"] += self.workspace is None

    def drop_graph(self) -> None:
        self.graph = self.workspace = None

    def step_graph(self) -> None:
        if self.graph is None:
            self.capture()
        elif self.random.random() < 0.15:
            self.drop_graph()
            return
        if self.random.random() < 0.6:
            self.workspace = None
        self.launch()

    # ---- Everything else that may want freed memory

    def upload(self) -> None:
        stream = self.machine.uploads
        stamp = self.new_stamp()
        with torch.cuda.stream(stream):
            self.expect(self.machine.upload(min(self.any_count(), 2 * MIB), stamp), stamp)
        self.count_overtaking(("upload", stream.cuda_stream), stream.record_event())

    def empty_cache(self) -> None:
        if self.workspace is None:
            self.drop_graph()
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()

    def replace_external_stream(self) -> None:
        index = self.random.randrange(1, LANES, 2)
        lane = self.lanes[index]
        # PyTorch names a recorded stream when the tensor is freed. Other tensors live on.
        for slot in [slot for slot, one in self.tensors.items() if lane in one.recorded_lanes]:
            self.release(slot)
        # A later stream may get the same handle, and with it PyTorch's cache for this one.
        end = lane.stream.record_event()
        self.owed_waits["torch", lane.stream.cuda_stream].append(end)
        self.machine.destroy(lane)
        self.tally["busy streams destroyed"] += not end.query()
        self.lanes[index] = self.machine.new_external_lane()

    def step(self) -> None:
        choice = self.random.randrange(100)
        if choice < 1:
            self.empty_cache()
        elif choice < 5:
            self.upload()
        elif choice < 9:
            self.replace_external_stream()
        elif choice < 19 and self.has_graphs:
            self.step_graph()
        else:
            self.step_tensor(self.random.randrange(TENSORS))

    def run(self) -> collections.Counter[str]:
        """A round holds two streams, and ends idle, since late waits soon hold the others too."""
        self.machine.readings.zero_()
        for _ in range(ROUNDS):
            torch.cuda.synchronize()
            self.windows.clear()
            self.held = self.random.sample(range(LANES), 2)
            for _ in range(STEPS):
                self.step()
        for slot in list(self.tensors):
            self.read(self.tensors[slot])
            self.release(slot)
        self.drop_graph()
        self.empty_cache()
        torch.cuda.synchronize()
        for lane in self.lanes:
            if lane.is_external:
                self.machine.destroy(lane)

        found = self.machine.readings[: len(self.expected)].cpu().numpy()
        is_wrong = (found != numpy.array(self.expected)[:, None]).any(axis=1)
        self.tally["readings"] = len(self.expected)
        self.tally["wrong"] = int(is_wrong.sum())
        return self.tally


def describe(tally: collections.Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(tally.items()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("allocator", choices=("stock", "gpumem"))
    parser.add_argument("--graphs", action="store_true", help="capture and launch graphs too")
    parser.add_argument("--seeds", type=int, default=8, help="how many programs (default: 8)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("there is at least one seed")

    # Streams that share one of the default eight hardware queues hold each other back.
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        os.environ.pop(name, None)
    machine = Machine(options.allocator)
    total: collections.Counter[str] = collections.Counter()
    # Processes may start together, but take turns here: one's sleeps would delay another's writes.
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for seed in range(options.first, options.first + options.seeds):
            tally = Program(machine, seed, options.graphs).run()
            print(f"seed {seed}: {describe(tally)}", flush=True)
            total.update(tally)

    least = {"overtaking writes": 4 * options.seeds, "busy streams destroyed": options.seeds // 4}
    if options.graphs:
        least["launches over a freed workspace"] = options.seeds
    lacking = [name for name, count in least.items() if total[name] < count]
    verdict = "WRONG" if total["wrong"] else f"TOO FEW {', '.join(lacking)}" if lacking else "ok"
    print(f"{verdict} on {options.allocator}: {describe(total)}", flush=True)
    return 0 if verdict == "ok" else 1


if __name__ == "__main__":
    sys.exit(main())
