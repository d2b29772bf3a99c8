"""What comes after a load, beside DuckDB or delta-rs: expressions, transformations, changes and TPC-H."""

import json
import os
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
from deltalake import DeltaTable, write_deltalake
from duckdb_extensions import import_extension
from measure import Cost, emptied, inlet, median
from workloads import CSV, NESTED, Workload

RUNS = 3
DOCUMENT = "place STRUCT<room: STRING>, peaks ARRAY<BIGINT>"

# A second spelling is DuckDB's.
EXPRESSIONS = {
    "Letter case": ["lower(trace)"],
    "Trim and pad": ["lpad(trim(remark), 20, '.')"],
    "Join texts": ["site || '/' || state"],
    "Split": ["split_part(trace, '/', 5)"],
    "Regular expression": ["regexp_extract(trace, 't/([0-9]*)', 1)"],
    "Hash": ["md5(trace)"],
    "Print a time": ["date_format(taken, 'dd.MM.yyyy HH:mm')", "strftime(taken::TIMESTAMP, '%d.%m.%Y %H:%M')"],
    "Parts of a date": ["year(serviced) * 12 + month(serviced)"],
    "Whole numbers": ["(reading + sensor) * 7 % 1013"],
    "Decimals": ["CAST(round(CAST(level AS DECIMAL(9,3)) * 0.8, 1) * 10 AS INT)"],
    "CASE": ["CASE WHEN checked THEN state WHEN level < 50 THEN 'low' ELSE site END"],
    "To JSON": ["to_json(struct(site, sensor))", "to_json({site: site, sensor: sensor})::TEXT"],
}
TRANSFORMATIONS = {
    "Latest row of each key": [
        "SELECT count(*), max(trace) FROM (SELECT * FROM readings "
        "QUALIFY row_number() OVER (PARTITION BY sensor ORDER BY taken DESC) = 1)"
    ],
    "Sliding window": [
        "SELECT count_if(top > 499) FROM (SELECT max(level) OVER "
        "(PARTITION BY site ORDER BY reading ROWS 200 PRECEDING) AS top FROM readings)"
    ],
    "Change since the last row": [
        "SELECT count_if(state <> earlier) FROM (SELECT state, lag(state) OVER "
        "(PARTITION BY sensor ORDER BY taken) AS earlier FROM readings)"
    ],
    "Distinct count": ["SELECT site, count(DISTINCT sensor), count(*) FROM readings GROUP BY 1 ORDER BY 1"],
    "One row by key": ["SELECT trace FROM readings WHERE reading = 1234567"],
    "JSON paths": [
        "SELECT max(doc:place.room), max(doc:site), max(doc:peaks[1]) FROM documents",
        "SELECT max(doc->>'$.place.room'), max(doc->>'$.site'), max(doc->>'$.peaks[1]') FROM documents",
    ],
    "from_json": [
        f"SELECT max(d.place.room), max(size(d.peaks)) FROM (SELECT from_json(doc, '{DOCUMENT}') AS d FROM documents)",
        "SELECT max(d.place.room), max(len(d.peaks)) FROM (SELECT "
        """from_json(doc, '{"place": {"room": "TEXT"}, "peaks": ["BIGINT"]}') AS d FROM documents)""",
    ],
    "VARIANT": [
        "SELECT max(v:place.room::STRING), max(v:sensor::INT) FROM (SELECT parse_json(doc) AS v FROM documents)",
        "SELECT max(doc->>'$.place.room'), max((doc->>'$.sensor')::INT) FROM documents",
    ],
}


def peer() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("delta", "tpch"):
        import_extension(name)
        database.execute(f"LOAD {name}")
    return database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def tables(folder: Path) -> Path:
    """The folder of the Delta tables. delta-rs writes them, once."""
    if not (folder / "tables").exists():
        draft, database = emptied(folder / "draft"), peer()
        for first in range(0, CSV.files * CSV.rows_each, CSV.rows_each):
            rows = database.sql(CSV.query(first, first + CSV.rows_each))
            write_deltalake(draft / "readings", rows.to_arrow_table(), mode="append")
        nested = Workload("Documents", "json", 1, 600_000, NESTED).query(0, 600_000)
        documents = database.sql(f"SELECT to_json(r)::TEXT AS doc FROM ({nested}) r")
        write_deltalake(draft / "documents", documents.to_arrow_table())
        for (name,) in database.execute("CALL dbgen(sf = 1); SHOW TABLES").fetchall():
            write_deltalake(draft / name, database.table(name).to_arrow_table())
        draft.rename(folder / "tables")
    return folder / "tables"


def seconds_of(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def past_start(folder: Path, sql: str) -> Cost:
    """The cost of a statement, less the time that the shell takes to start."""
    start = min(inlet(folder, "SELECT 1").seconds for _ in range(RUNS))
    cost = inlet(folder, sql)
    return Cost(cost.seconds - start, cost.mebibytes, cost.output)


def alike(ours: object, theirs: object) -> bool:
    """Engines give averages with different numbers of digits."""
    try:
        return abs(float(str(ours)) - float(str(theirs))) <= 1e-5 * max(1, abs(float(str(theirs))))
    except ValueError:
        return str(ours) == str(theirs)


def race(folder: Path, spellings: list[str]) -> tuple[Cost, float]:
    """Each run of DuckDB has a new database, so that it has nothing cached."""
    ours, theirs = [], []
    for _ in range(RUNS):
        database = peer()
        for table in (table for table in tables(folder).iterdir() if table.name in spellings[-1]):
            database.execute(f"ATTACH '{table}' AS {table.name} (TYPE delta)")
        started = time.perf_counter()
        expected = database.execute(spellings[-1]).fetchall()
        theirs.append(time.perf_counter() - started)
        ours.append(past_start(folder, spellings[0]))
        first = json.loads(ours[-1].output.partition("\n")[0])
        if not all(map(alike, first.values(), expected[0])):
            raise RuntimeError(f"{spellings[0]} gave {first}, and DuckDB {expected[0]}")
    return median(ours), statistics.median(theirs)


def report(peer_name: str, results: dict[str, Callable[[], tuple[Cost, float]]]) -> None:
    print(f"| Job | inlet | {peer_name} | Speed-up |\n|---|---|---|---|")
    speed_ups = []
    for name, measure in results.items():
        ours, theirs = measure()
        speed_ups.append(theirs / ours.seconds)
        print(f"| {name} | {ours} | {theirs:.3f} s | {speed_ups[-1]:.1f} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(speed_ups):.2f}.")


def queries(folder: Path, all_spellings: dict[str, list[str]]) -> None:
    emptied(folder / "warehouse")
    inlet(folder, "; ".join(f"CREATE TABLE {table.name} LOCATION '{table}'" for table in tables(folder).iterdir()))
    report("DuckDB", {name: partial(race, folder, spellings) for name, spellings in all_spellings.items()})


def expressions(folder: Path) -> None:
    queries(folder, {name: [f"SELECT min({it}) FROM readings" for it in own] for name, own in EXPRESSIONS.items()})


def transformations(folder: Path) -> None:
    queries(folder, TRANSFORMATIONS)


def tpch(folder: Path) -> None:
    queries(folder, {f"Query {number}": [sql] for number, sql in peer().sql("FROM tpch_queries()").fetchall()})


def change(folder: Path, sql: str, by_peer: Callable[[DeltaTable], object], first: str = "") -> tuple[Cost, float]:
    """inlet runs `first` before it is timed."""

    def copy() -> Path:
        shutil.copytree(tables(folder) / "readings", emptied(folder / "table") / "t", copy_function=os.link)
        return folder / "table/t"

    def digest() -> object:
        return peer().sql(f"SELECT count(*), sum(hash(t)) FROM delta_scan('{folder}/table/t') t").fetchone()

    ours, theirs = [], []
    for _ in range(RUNS):
        theirs.append(seconds_of(partial(by_peer, DeltaTable(copy()))))
        expected = digest()
        table = f"delta.`{copy()}`"
        if first:
            inlet(folder, first.format(table))
        ours.append(past_start(folder, sql.format(table)))
        if digest() != expected:
            raise RuntimeError(f"{sql} left other rows than delta-rs does")
    return median(ours), statistics.median(theirs)


def changes(folder: Path) -> None:
    source, rows = folder / "source.parquet", CSV.files * CSV.rows_each
    peer().execute(f"COPY (FROM ({CSV.query(0, rows + 20_000)}) WHERE reading % 50 = 0) TO '{source}'")

    def merge(table: DeltaTable) -> object:
        new = peer().sql(f"FROM '{source}'").to_arrow_table()
        merger = table.merge(new, "t.reading = s.reading", source_alias="s", target_alias="t")
        return merger.when_matched_update_all().when_not_matched_insert_all().execute()

    upsert = "ON t.reading = s.reading WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    jobs: dict[str, tuple[str, Callable[[DeltaTable], object]]] = {
        "MERGE": (f"MERGE INTO {{}} t USING parquet.`{source}` s {upsert}", merge),
        "DELETE": ("DELETE FROM {} WHERE level < 1", lambda table: table.delete("level < 1")),
        "UPDATE": (
            "UPDATE {} SET level = 0 WHERE state = 'fault'",
            lambda table: table.update({"level": "0"}, predicate="state = 'fault'"),
        ),
        "ZORDER": ("OPTIMIZE {} ZORDER BY (sensor, level)", lambda table: table.optimize.z_order(["sensor", "level"])),
    }
    report("delta-rs", {name: partial(change, folder, *job) for name, job in jobs.items()})
    print("\nWith deletion vectors, which delta-rs does not write:\n")
    enable = "ALTER TABLE {} SET TBLPROPERTIES (delta.enableDeletionVectors = true)"
    report("delta-rs", {name: partial(change, folder, *jobs[name], enable) for name in ("MERGE", "DELETE", "UPDATE")})
