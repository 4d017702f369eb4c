"""One process under one allocator. It answers each JSON command on its input with a JSON line."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import json
import os
import sys
import time
from typing import Any

import gpumem
import torch
from workloads import WORKLOADS, Gpt2, Tagger, Workload


class Worker:
    workload: Workload

    def __init__(self, allocator: str, tagged: bool) -> None:
        if allocator == "gpumem":
            gpumem.torch.install()
        self.tag: Tagger = gpumem.tag if tagged else contextlib.nullcontext
        # Timed rounds have four cores, on which a thread for each processor would fight.
        torch.set_num_threads(1)
        torch.use_deterministic_algorithms(True)
        # That mode also fills each new tensor, which would hide the use of stale memory.
        torch.utils.deterministic.fill_uninitialized_memory = False

    def describe(self) -> str:
        return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"

    def build(self, name: str) -> int:
        self.workload = WORKLOADS[name](self.tag)
        return self.workload.steps

    def time_round(self) -> float:
        gc.collect()
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.workload.run_round()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def outcome(self) -> dict[str, Any]:
        peaks = {
            "allocated": torch.cuda.max_memory_allocated(),
            "reserved": torch.cuda.max_memory_reserved(),
        }
        digest = hashlib.sha256()
        for tensor in self.workload.results():
            if not tensor.isfinite().all():
                raise ArithmeticError("the results are not finite, so their equality says little")
            digest.update(tensor.flatten().view(torch.uint8).cpu().numpy())
        return {**peaks, "digest": digest.hexdigest()}

    def fits(self, batch: int, longest: int, cap: int) -> bool:
        gc.collect()
        torch.cuda.init()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(cap / torch.cuda.mem_get_info()[1])
        try:
            Gpt2(self.tag, batch, longest).run_round()
        except torch.OutOfMemoryError:
            return False
        return True


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    worker = Worker(sys.argv[1], "GPUMEM_RECORD" in os.environ)
    print(json.dumps(None), file=answers, flush=True)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
