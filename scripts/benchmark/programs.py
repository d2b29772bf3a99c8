"""A PySpark program, beside Sail."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import loads
from measure import RUNS, emptied, run
from pyspark_job import ENGINES
from workloads import CSV

STEPS = {
    "start": "From starting Python to the first row",
    "load": "`spark.read.csv(...).write.saveAsTable(...)`",
    "query": "A small query",
    "pandas": "`toPandas` of a million rows",
    "udf": "A UDF over a million strings",
    "pandas_udf": "A pandas UDF over a million numbers",
}


def run_job(folder: Path, engine: str) -> dict[str, float]:
    job = Path(__file__).with_name("pyspark_job.py")
    places = [emptied(folder / "program"), CSV.source(folder)]
    steps: dict[str, float] = json.loads(
        run(sys.executable, job, engine, str(time.time()), *places, CSV.declaration()).output
    )
    if steps["rows"] != CSV.files * CSV.rows_each:
        raise RuntimeError(f"{engine} loaded {steps['rows']} rows")
    return steps


def pyspark(folder: Path) -> None:
    wheels = Path(os.environ["INLET"]).parents[1].glob("wheels/*.whl")
    run(sys.executable, "-m", "pip", "install", "--force-reinstall", "--no-deps", *wheels)
    runs: dict[str, list[dict[str, float]]] = {engine: [] for engine in ENGINES}
    copies = []
    for _ in range(RUNS):
        copies.append(loads.load(folder, CSV).seconds)
        for engine in ENGINES:
            runs[engine].append(run_job(folder, engine))
    print(f"| Step | {' | '.join(ENGINES)} |\n{'|---' * (len(ENGINES) + 1)}|")
    for step, title in STEPS.items():
        medians = [statistics.median(steps[step] for steps in runs[engine]) for engine in ENGINES]
        print(f"| {title} | {' | '.join(f'{1000 * median:.1f} ms' for median in medians)} |")
    print(f"\nThe same load with COPY INTO: {1000 * statistics.median(copies):.1f} ms.")
