"""How cost grows with bytes, files and commits."""

import json
import os
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from loads import load
from measure import RUNS, emptied, inlet, median, run
from workloads import CSV, SMALL, Workload

BY_POSITION = "COPY INTO delta.`{0}/table` BY POSITION FROM '{0}/in' FILEFORMAT = CSV"


def with_files(folder: Path, count: int) -> Path:
    """A new folder with an empty `table`, and one-row files in `in`."""
    (source := emptied(folder) / "in").mkdir()
    for n in range(count):
        if n % 10_000 == 0:
            (first := source / f"{n:07}.csv").write_text("1\n")
        else:
            os.link(first, source / f"{n:07}.csv")
    inlet(folder, f"CREATE TABLE delta.`{folder}/table` (n BIGINT)")
    return folder


def multiplied(folder: Path, work: Workload, times: int) -> Workload:
    """The same files, each under so many names."""
    more = replace(work, files=times * work.files)
    if not (source := folder / f"{more.name}-{more.files}").exists():
        source.mkdir()
        for file in work.source(folder).iterdir():
            for copy in range(times):
                os.link(file, source / f"{copy}-{file.name}")
    return more


def scale(folder: Path) -> None:
    for work in CSV, SMALL:
        more = multiplied(folder, work, 10)
        once, tenfold = (median([load(folder, it) for _ in range(3)]) for it in (work, more))
        print(f"{work.name}: {once}. Ten times as many: {tenfold}, {tenfold.seconds / once.seconds:.1f} times as long.")


def ledger(folder: Path) -> None:
    folder = with_files(folder / "ledger", 1_000_000)
    print(f"A load of 1,000,000 files: {inlet(folder, BY_POSITION.format(folder))}.")
    reruns, listings = [], []
    for n in range(RUNS):
        (folder / f"in/new{n}.csv").write_text("2\n")
        reruns.append(inlet(folder, BY_POSITION.format(folder)))
        listings.append(run("find", folder / "in", "-printf", "%p %s\\n"))
        assert json.loads(reruns[-1].output)["num_loaded_files"] == 1
    rerun, listing = median(reruns), median(listings).seconds
    print(f"A rerun with one new file: {rerun}, {rerun.seconds / listing:.2f} times the {listing:.2f} s of `find`.")


def commits(folder: Path) -> None:
    folder, seconds = with_files(folder / "commits", 0), []
    for n in range(1050):
        (folder / f"in/{n}.csv").write_text("1\n")
        seconds.append(inlet(folder, BY_POSITION.format(folder)).seconds)
    early, late = statistics.median(seconds[5:15]), statistics.median(seconds[950:])
    print(f"Loads 6 to 15: {early:.3f} s. Loads 951 to 1,050: {late:.3f} s, {late / early:.2f} times as long.")
    print(f"The slowest of those: {max(seconds[950:]):.3f} s.")


def stream(folder: Path) -> None:
    delays, _ = follow(with_files(folder / "stream", 100_000), "1", 30, 0.37)
    print(f"With 100,000 files loaded, a new one is queryable after {statistics.median(delays):.2f} s", end="")
    print(f", and at most {max(delays):.2f} s.")
    _, memory = follow(with_files(folder / "stream", 1), "0.01", 1000, 0)
    print("MiB at each hundredth batch:", *memory[99::100])


def follow(folder: Path, interval: str, batches: int, pause: float) -> tuple[list[float], list[int]]:
    """Gives a continuous pipeline one file a batch. For each, the seconds until its commit, and the MiB in use."""
    rows = f"STREAM read_files('{folder}/in', format => 'csv', header => false, schema => 'n BIGINT')"
    (folder / "t.sql").write_text(f"CREATE STREAMING TABLE t AS SELECT * FROM {rows}")
    spec = "name: bench\nstorage: storage\nlibraries:\n  - glob:\n      include: t.sql\n"
    (folder / "spark-pipeline.yml").write_text(spec)
    command = [os.environ["INLET"], "--warehouse", "warehouse", "pipeline", "run"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    log, before = next(folder.glob("warehouse/main/default/t-*/_delta_log")), len(os.listdir(folder / "in"))
    version, delays, memory = len(list(log.glob("0*.json"))), [], []
    with subprocess.Popen(
        [*command, "--continuous", "--interval", interval],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as it:
        for n in range(batches):
            time.sleep(pause * (n % 4))
            started = time.perf_counter()
            (folder / "new").write_text("2\n")
            if not pause:
                # An old file need not be watched for growth.
                os.utime(folder / "new", (0, 0))
            (folder / "new").rename(folder / f"in/new{n}.csv")
            while not (log / f"{version + n:020}.json").exists():
                assert it.poll() is None
                time.sleep(0.005)
            delays.append(time.perf_counter() - started)
            memory.append(int(Path(f"/proc/{it.pid}/statm").read_text().split()[1]) >> 8)
        it.terminate()
    assert json.loads(inlet(folder, "SELECT count(*) AS n FROM t").output) == {"n": before + batches}
    return delays, memory
