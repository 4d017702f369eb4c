"""Running the measuring programs, each in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
TIME_LIMIT_SECONDS = 300


class BenchError(Exception):
    """Something that should have worked did not."""


def run(command: Sequence[str], changes: Mapping[str, str | None]) -> str:
    """Returns the command's output. A change of None removes that environment variable."""
    merged = {**os.environ, **changes}
    name = Path(command[0]).name
    try:
        result = subprocess.run(
            command,
            env={key: value for key, value in merged.items() if value is not None},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} was stopped after {TIME_LIMIT_SECONDS} seconds") from None
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode != 0:
        lines = result.stderr.strip().splitlines()
        # A compiler's first lines only say which file included which.
        causes = [line for line in lines if "error" in line or "undefined" in line] or lines
        status = result.returncode
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        raise BenchError(" ".join([f"{name} ended with {ending}.", *causes[:3]])[:1000])
    return result.stdout


@dataclass(frozen=True)
class Program:
    """The start of a command line that prints JSON."""

    command: Sequence[str]
    environment: Mapping[str, str | None] = field(default_factory=dict)

    def __call__(self, *arguments: object) -> Any:
        output = run([*self.command, *map(str, arguments)], self.environment)
        try:
            return json.loads(output)
        except json.JSONDecodeError:
            raise BenchError(f"{self.command[0]} printed no JSON: {output[:200]!r}") from None


def progress(text: str) -> None:
    """Replaces the line of progress, if there is a terminal to show it."""
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
