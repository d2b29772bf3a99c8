"""`peers.py PEER FORMAT SOURCE TABLE` appends a folder to a Delta table, and prints the seconds of the load."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

Load = Callable[[], Any]


def with_duckdb(kind: str, files: list[str], table: str, schema: pa.Schema) -> Load:
    import duckdb
    import duckdb_extensions

    duckdb_extensions.import_extension("delta")
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute(f"LOAD delta; SET TimeZone = 'UTC'; ATTACH '{table}' AS target (TYPE delta)")
    empty = database.from_arrow(schema.empty_table())
    types = dict(zip(empty.columns, map(str, empty.types), strict=True))
    options = {"csv": f", columns = {types}, header = true, auto_detect = false", "json": f", columns = {types}"}
    pattern = Path(files[0]).parent / "*"
    return lambda: database.execute(f"INSERT INTO target FROM read_{kind}('{pattern}'{options.get(kind, '')})")


def with_polars(kind: str, files: list[str], table: str, schema: pa.Schema) -> Load:
    import polars

    scan = getattr(polars, f"scan_{kind.replace('json', 'ndjson')}")
    return lambda: scan(files, schema=polars.Schema(schema)).sink_delta(table, mode="append")


def with_datafusion(kind: str, files: list[str], table: str, schema: pa.Schema) -> Load:
    import datafusion

    options: dict[str, Any] = {"file_extension": "".join(Path(files[0]).suffixes)}
    if kind == "csv":
        quoted = datafusion.CsvReadOptions(schema=schema, **options)
        with open(files[0], "rb") as file:
            quoted = quoted.with_newlines_in_values(file.read(1) == b'"')
        options = {"options": quoted.with_file_compression_type("gzip") if files[0].endswith(".gz") else quoted}
    else:
        options["schema"] = schema
    read = getattr(datafusion.SessionContext(), f"read_{kind}")
    return lambda: write_deltalake(table, read(f"{Path(files[0]).parent}/", **options), mode="append")


PEERS = {"DuckDB": with_duckdb, "Polars": with_polars, "DataFusion": with_datafusion}

if __name__ == "__main__":
    peer, kind, source, table = sys.argv[1:]
    files, schema = sorted(map(str, Path(source).iterdir())), pa.schema(DeltaTable(table).schema().to_arrow())
    load, started = PEERS[peer](kind, files, table, schema), time.perf_counter()
    load()
    print(time.perf_counter() - started)
