"""What 10,000 new rows cost a table that keeps state, as its history grows, and what a backlog costs."""

import statistics
import time
from pathlib import Path

from jobs import peer
from measure import RUNS, emptied, inlet, median

BATCH = 10_000
HISTORIES = (2_000_000, 20_000_000)
VIEW = """SELECT region, count(*) AS orders, sum(amount) AS total, max(amount) AS largest
    FROM orders JOIN customers USING (customer) GROUP BY region"""
DATASETS = {
    "AUTO CDC": "STREAMING TABLE latest TBLPROPERTIES (delta.enableDeletionVectors = true) "
    "FLOW AUTO CDC FROM STREAM(orders) KEYS (key) SEQUENCE BY id",
    "DISTINCT": "STREAMING TABLE keys AS SELECT DISTINCT key FROM STREAM orders",
    "A view that joins and aggregates": f"MATERIALIZED VIEW revenue AS {VIEW}",
}


def orders(first: int, end: int) -> str:
    """Keys rise with time, and half of a batch's rows have those of the batch before."""
    return f"""SELECT id, id - id % 2 * {BATCH + 1} AS key, CAST(id * 7919 % 100000 AS INT) AS customer,
        CAST(id % 9973 / 100 AS DECIMAL(9, 2)) AS amount FROM range({first}, {end})"""


def by_duckdb(folder: Path) -> float:
    """The time in which it computes the view whole. Its rows must be the view's."""
    database = peer()
    for name in ("orders", "customers", "revenue"):
        [table] = (folder / "warehouse/main/default").glob(f"{name}-*")
        database.execute(f"ATTACH '{table}' AS {name} (TYPE delta)")
    started = time.perf_counter()
    expected = database.execute(VIEW).fetchall()
    seconds = time.perf_counter() - started
    if sorted(database.execute("FROM revenue").fetchall()) != sorted(expected):
        raise RuntimeError("The view has other rows than DuckDB computes.")
    return seconds


def refreshes(folder: Path, history: int) -> dict[str, float]:
    emptied(folder / "warehouse")
    inlet(folder, "CREATE TABLE customers AS SELECT int(id) AS customer, 'r' || id % 50 AS region FROM range(100000)")
    inlet(folder, f"CREATE TABLE orders AS {orders(0, history)}")
    for dataset in DATASETS.values():
        inlet(folder, f"CREATE {dataset}")
    costs: dict[str, list[float]] = {name: [] for name in [*DATASETS, "DuckDB"]}
    for first in range(history, history + RUNS * BATCH, BATCH):
        inlet(folder, f"INSERT INTO orders {orders(first, first + BATCH)}")
        start = median([inlet(folder, "SELECT 1") for _ in range(RUNS)]).seconds
        for name, dataset in DATASETS.items():
            costs[name].append(inlet(folder, f"REFRESH TABLE {dataset.split()[2]}").seconds - start)
        costs["DuckDB"].append(by_duckdb(folder))
    return {name: statistics.median(seconds) for name, seconds in costs.items()}


def backlog(folder: Path, files: int) -> float:
    landing = emptied(folder / "backlog")
    for number in range(files):
        (landing / f"{number}.csv").write_text(f"id\n{number}\n")
    emptied(folder / "warehouse")
    # A stream waits for files that are less than a second old.
    time.sleep(1)
    source = f"read_files('{landing}', maxFilesPerTrigger => 100)"
    return inlet(folder, f"CREATE STREAMING TABLE t AS SELECT * FROM STREAM {source}").seconds


def state(folder: Path) -> None:
    short, long = (refreshes(folder, history) for history in HISTORIES)
    print(f"| Refresh | After {HISTORIES[0]:,} rows | After {HISTORIES[1]:,} | Ratio |\n|---|---|---|---|")
    for name in DATASETS:
        print(f"| {name} | {short[name]:.3f} s | {long[name]:.3f} s | {long[name] / short[name]:.1f} |")
    speed_up = long["DuckDB"] / long["A view that joins and aggregates"]
    print(f"\nDuckDB computes the larger view in {long['DuckDB']:.3f} s, {speed_up:.1f} times as long as its refresh.")
    few, many = backlog(folder, 3_000), backlog(folder, 30_000)
    print(f"A backlog of 30,000 files takes {many:.2f} s, {many / few:.1f} times as long as one of 3,000.")
