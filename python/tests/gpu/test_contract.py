"""The frameworks' contract: random programs that are right on stock PyTorch are right on gpumem."""

import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")

# Stock's runs show that the programs are legal. Graphs get processes of their own, because gpumem
# stops sharing memory between streams once a process has made one.
RUNS = ["stock", "stock --graphs", "gpumem", "gpumem --graphs"]


@pytest.fixture(scope="module")
def processes():
    """All start at once, since importing takes as long as a run."""
    script = Path(__file__).with_name("contract_programs.py")
    started = {
        run: subprocess.Popen(
            [sys.executable, "-X", "faulthandler", script, *run.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for run in RUNS
    }
    yield started
    for process in started.values():
        with process:
            process.kill()


@pytest.mark.parametrize("run", RUNS)
def test_random_programs_keep_their_data_while_readers_are_held(processes, run):
    output = processes[run].communicate(timeout=150)[0]
    print(output)
    assert processes[run].returncode == 0, output
