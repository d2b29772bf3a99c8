"""Times a process."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RUNS = 5


@dataclass
class Cost:
    seconds: float
    mebibytes: int
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mebibytes} MiB"


def run(*command: str | Path) -> Cost:
    """GNU time gives the peak, since a child of Python would start with Python's."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        done = subprocess.run(["time", "-f", "%M", *command], stdout=output, stderr=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(done.stderr)
        output.seek(0)
        return Cost(seconds, int(done.stderr.split()[-1]) >> 10, output.read(1 << 16))


def inlet(folder: Path, sql: str) -> Cost:
    return run(os.environ["INLET"], "--warehouse", folder / "warehouse", "-q", "--format=ndjson", "-c", sql)


def median(costs: list[Cost]) -> Cost:
    seconds, memory = [cost.seconds for cost in costs], [cost.mebibytes for cost in costs]
    return Cost(statistics.median(seconds), statistics.median_high(memory), costs[-1].output)


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.sync()
    return folder
