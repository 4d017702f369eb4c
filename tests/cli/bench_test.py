"""bench/run.py: its verdicts on made-up figures, and a short run on the host backend."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.dont_write_bytecode = True
sys.path.insert(0, str(BENCH))

from harness.measure import Pair, Replay, Results, Scaling  # noqa: E402
from harness.targets import judge  # noqa: E402


def replay(reserved: int = 1000, warm: float = 10, streams: int = 1) -> Replay:
    return Replay(100, streams, 1000, reserved, 1000, reserved, 1.0, warm, None)


def verdict(results: Results, words: str, processors: int = 16) -> tuple[bool | None, str]:
    (found,) = (one for one in judge(results, processors) if words in one.target)
    return found.met, found.case


def run_bench(trace: str, *options: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "small.trace"
        path.write_text(trace)
        command = [sys.executable, "-B", str(BENCH / "run.py"), "--backend", "host", str(path)]
        command += ["--build", os.environ["BUILD_DIR"], *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class Verdicts(unittest.TestCase):
    def test_nothing_is_met_without_figures(self) -> None:
        self.assertEqual({one.met for one in judge(Results(), 16)}, {None})

    def test_the_worst_trace_decides(self) -> None:
        own = {"a": replay(1025), "b": replay(1026), "c": replay(1100, streams=4)}
        results = Results(traces={name: {"gpumem": run} for name, run in own.items()})
        self.assertEqual(verdict(results, "one stream, first pass"), (False, "b"))
        self.assertEqual(verdict(results, "one stream, all passes"), (True, "b"))
        self.assertEqual(verdict(results, "several streams"), (True, "c"))
        results.traces["crashed"] = {}
        self.assertIsNone(verdict(results, "several streams")[0])

    def test_pytorch_is_judged_by_the_geometric_mean(self) -> None:
        for slow, met in ((150, False), (170, True)):
            traces = {
                str(warm): {"gpumem": replay(), "pytorch": replay(warm=warm)} for warm in (10, slow)
            }
            self.assertEqual(verdict(Results(traces=traces), "pytorch")[0], met)

    def test_pairs_and_threads(self) -> None:
        results = Results(
            pairs={
                "gpumem": [Pair(256, 50, 0, 0)],
                "gpumem_malloc": [Pair(256, 51, 0, 1)],
                "cudaMallocAsync": [Pair(256, 600, 0, None)],
            },
            threads={1024: Scaling(1, 9)},
        )
        met = [one.met for one in judge(results, 16) if "pair" in one.target]
        self.assertEqual(met, [True, False, False])
        self.assertEqual(verdict(results, "threads"), (False, "1 KiB"))
        self.assertIsNone(verdict(results, "threads", processors=2)[0])


class Runs(unittest.TestCase):
    TRACE = "gpumem-trace 1\na 1 1000000 0\na 2 1000000 0\nu 1 1\nf 1\ns 1\n"

    def test_tables_and_skipped_peers(self) -> None:
        result = run_bench(self.TRACE, "--parts", "traces,pairs,footprint")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stdout, r"\| small +\| gpumem +\| \d\.\d{3} ")
        self.assertRegex(result.stdout, r"driver calls in warm pairs .*\| met ")
        self.assertIn("Skipped pytorch: it needs cuda, and gpumem runs on host", result.stdout)

    def test_jitter_is_repeatable_and_keeps_equal_sizes_equal(self) -> None:
        def live(trace: str) -> list[int]:
            options = ["--parts", "traces", "--jitter", "10", "--passes", "1000", "--json"]
            output = run_bench(trace, *options).stdout
            figures = json.loads(output)["traces"]["small"]["gpumem"]
            return [figures["peak_live_bytes"], figures["steady_live_bytes"]]

        first, steady = live("gpumem-trace 1\na 1 1000000 0\n")
        self.assertTrue(900_000 <= first < steady <= 1_100_000, (first, steady))
        self.assertEqual(live(self.TRACE), [2 * first, 2 * steady])

    def test_a_failed_run_is_named(self) -> None:
        result = run_bench("gpumem-trace 1\nf 1\n", "--parts", "traces")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "Failed.* gpumem on small: .*:2: release of unknown ID")


if __name__ == "__main__":
    unittest.main()
