"""What gpumem is meant to achieve, and whether a run shows it."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.allocators import ASYNC, GPUMEM, GPUMEM_MALLOC, PYTORCH
from harness.measure import MANY_THREADS, MIB, Results
from harness.transfers import select, shares_of_the_bus


@dataclass(frozen=True)
class Verdict:
    target: str
    bound: str
    worst: float | None = None  # None, as `met` is, if the run did not measure it
    case: str = ""  # where the worst figure was seen
    met: bool | None = None


def size_text(size: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (MIB, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size} bytes"


def at_most(limit: float, target: str, cases: Mapping[str, float]) -> Verdict:
    if not cases:
        return Verdict(target, f"at most {limit:g}")
    case = max(cases, key=cases.__getitem__)
    return Verdict(target, f"at most {limit:g}", cases[case], case, cases[case] <= limit)


def at_least(limit: float, target: str, cases: Mapping[str, float]) -> Verdict:
    if not cases:
        return Verdict(target, f"at least {limit:g}")
    case = min(cases, key=cases.__getitem__)
    return Verdict(target, f"at least {limit:g}", cases[case], case, cases[case] >= limit)


def judge_traces(results: Results) -> list[Verdict]:
    own = {trace: runs[GPUMEM] for trace, runs in results.traces.items() if GPUMEM in runs}
    single = {trace: run for trace, run in own.items() if run.streams == 1}
    first = {trace: run.first_overhead for trace, run in single.items()}
    steady = {trace: run.steady_overhead for trace, run in single.items()}
    several = {
        trace: max(run.first_overhead, run.steady_overhead)
        for trace, run in own.items()
        if run.streams > 1
    }
    mean = results.mean_ratio(PYTORCH, "warm_time")
    verdicts = [
        at_most(1.025, "reserved ÷ live, one stream, first pass", first),
        at_most(1.05, "reserved ÷ live, one stream, all passes", steady),
        at_most(1.10, "reserved ÷ live, several streams", several),
        at_least(4, f"warm time, {PYTORCH} ÷ gpumem", {"geometric mean": mean} if mean else {}),
        at_least(1, f"warm time, {ASYNC} ÷ gpumem", results.ratios(ASYNC, "warm_time")),
        at_least(1, f"cold time, {ASYNC} ÷ gpumem", results.ratios(ASYNC, "cold_time")),
    ]
    # A target that is stated for every trace is not met by those that happened to finish.
    if len(own) < len(results.traces):
        return [Verdict(one.target, one.bound) if one.met else one for one in verdicts]
    return verdicts


def pair_speedups(results: Results, name: str) -> dict[str, float]:
    if name not in results.pairs or ASYNC not in results.pairs:
        return {}
    return {
        size_text(own.size): peer.ns_per_pair / own.ns_per_pair
        for own, peer in zip(results.pairs[name], results.pairs[ASYNC], strict=True)
    }


def judge_transfers(results: Results) -> list[Verdict]:
    def speedups(*cases: str) -> dict[str, float]:
        chosen = select(results.transfers, *cases)
        return {f"{one.case}, {size_text(one.size)}": one.speedup for one in chosen}

    slowdowns = {case: 1 / speedup for case, speedup in speedups("write", "read").items()}
    staging = {one.case: one.peak_staging_bytes / MIB for one in results.transfers}
    return [
        at_least(
            0.8, "1 GiB of ordinary memory ÷ pinned rate", shares_of_the_bus(results.transfers)
        ),
        at_most(1.1, "time for ordinary memory ÷ the driver's", slowdowns),
        at_least(0.97, "pinned rate ÷ the driver's", speedups("pinned up", "pinned down")),
        at_most(256, "MiB of staging memory", staging),
        at_least(4, "cached file, read and copy ÷ gpumem", speedups("file")),
        at_least(3, "fresh pinning, cuMemHostAlloc ÷ gpumem", speedups("pin")),
        at_least(10, "cuMemcpyHtoDAsync ÷ a uniform", speedups("uniform")),
    ]


def judge(results: Results, processors: int) -> list[Verdict]:
    driver_calls = {
        f"{name}, {size_text(pair.size)}": pair.driver_calls
        for name, pairs in results.pairs.items()
        for pair in pairs
        if pair.driver_calls is not None
    }
    threads = {size_text(size): rates.ratio for size, rates in results.threads.items()}
    live = {pattern: times.ratio for pattern, times in results.live.items()}
    footprint = {name: size / MIB for name, size in results.footprint.items() if name == GPUMEM}
    return [
        *judge_traces(results),
        *(
            at_least(12, f"warm pair, {ASYNC} ÷ {name}", pair_speedups(results, name))
            for name in (GPUMEM, GPUMEM_MALLOC)
        ),
        at_most(0, "driver calls in warm pairs", driver_calls),
        at_least(
            10,
            f"rate of {MANY_THREADS} threads ÷ one's, given {MANY_THREADS} processors",
            threads if processors >= MANY_THREADS else {},
        ),
        at_most(3, "time among a million buffers ÷ a thousand", live),
        at_most(4, "MiB reserved for 1 KiB", footprint),
        *judge_transfers(results),
    ]
