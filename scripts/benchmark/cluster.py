"""Workers of one core each, and what their coordinator costs."""

import os
import resource
import statistics
from contextlib import ExitStack
from pathlib import Path

from growth import BY_POSITION, with_files
from measure import RUNS, emptied, inlet, run
from shell import Shell
from workers import Worker, worker
from workloads import CSV


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(workers: list[Worker]) -> float:
    fields = [Path(f"/proc/{it.process.pid}/stat").read_text().split() for it in workers]
    return sum(int(field[13]) + int(field[14]) for field in fields) / os.sysconf("SC_CLK_TCK")


def spread(folder: Path, workers: list[Worker], sql: str, *flags: str) -> tuple[float, float, float, int]:
    """The seconds that a statement takes, the CPU seconds of coordinator and workers, and the former's MiB."""
    names, own, theirs = ",".join(it.address for it in workers), children_seconds(), cpu_seconds(workers)
    cost = run(os.environ["INLET"], "--warehouse", folder / "warehouse", "-q", "--workers", names, *flags, "-c", sql)
    return cost.seconds, children_seconds() - own, cpu_seconds(workers) - theirs, cost.mebibytes


def cluster(folder: Path) -> None:
    def load(count: int, *flags: str) -> tuple[float, float, float, int]:
        table = f"delta.`{emptied(folder / 'table')}`"
        inlet(folder, f"CREATE TABLE {table} ({CSV.declaration()})")
        return spread(folder, workers[:count], CSV.copy(CSV.source(folder), table), *flags)

    with ExitStack() as stack:
        pinned = [("taskset", "-c", str(core)) for core in sorted(os.sched_getaffinity(0))[:2]]
        workers = [stack.enter_context(worker(Shell(folder), "--listen=127.0.0.1:0", before=pin)) for pin in pinned]
        CSV.source(folder)
        rounds = [(load(1), load(2), load(2, "--share-size=1")) for _ in range(3 * RUNS)]
        one, two, eight = (
            [statistics.median(it) for it in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
        )
        print(f"CSV on one worker: {one[0]:.2f} s. On two: {two[0]:.2f} s, {one[0] / two[0]:.2f} times as fast.")
        print(
            f"CPU of the coordinator: {two[1]:.3f} s, {two[1] / (two[1] + two[2]):.1%}. Of the workers: {two[2]:.2f} s."
        )
        print(f"Each further share costs the coordinator {(eight[1] - two[1]) / (CSV.files - 2) * 1000:.1f} ms.")
        files = 200_000
        _, own, theirs, memory = spread(folder, workers, BY_POSITION.format(with_files(folder / "cluster", files)))
        print(f"Each of {files} one-row files costs the coordinator {own / files * 1e6:.0f} µs", end="")
        print(f" and {memory * 1024 / files:.1f} KiB, and a worker {theirs / files * 1e6:.0f} µs.")
