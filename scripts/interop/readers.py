"""What other engines find in a table's folder."""

import importlib.resources
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from deltalake import DeltaTable

Rows = list[tuple[Any, ...]]
EXTENSIONS = {"delta": ["delta"], "iceberg": ["avro", "iceberg"]}


def by_duckdb(table_format: str, folder: Path, columns: str = "*") -> Rows:
    """In order."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for name in EXTENSIONS[table_format]:
            package = importlib.resources.files(f"duckdb_extension_{name}")
            database.load_extension(str(package / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"))
        return database.execute(f"SELECT {columns} FROM {table_format}_scan(?) ORDER BY ALL", [str(folder)]).fetchall()


def changes_by_deltalake(folder: Path, columns: list[str]) -> Rows:
    """Each changed row's version and kind of change, and then its columns."""
    feed = pa.table(DeltaTable(folder).load_cdf(starting_version=0).read_all())
    return [tuple(row.values()) for row in feed.select(["_commit_version", "_change_type", *columns]).to_pylist()]
