"""Made-up sensor readings, in several formats and shapes."""

from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from measure import emptied

# For each column its type in Databricks' SQL, and its value in row `n` in DuckDB's.
Columns = dict[str, tuple[str, str]]

READINGS: Columns = {
    "reading": ("BIGINT", "n"),
    "taken": ("TIMESTAMP", "to_timestamp(1780000000) + to_milliseconds(n * 53)"),
    "sensor": ("INT", "(hash(n, 'sensor') % 750000)::INT"),
    "site": ("STRING", "'S' || hash(n, 'site') % 12"),
    "state": ("STRING", "['idle', 'warming', 'on', 'fault'][1 + (hash(n, 'state') % 4)::INT]"),
    "level": ("DOUBLE", "(hash(n, 'level') % 500000) / 1000"),
    "checked": ("BOOLEAN", "hash(n, 'checked') % 3 = 0"),
    "serviced": ("DATE", "DATE '2025-06-01' + (n // 40000)::INT"),
    "trace": ("STRING", "'https://plant.example/t/' || sha1(n::TEXT)[:20] || '.bin'"),
    "remark": ("STRING", "[NULL, 'drift, see ' || n % 50, 'lot ' || hash(n) % 8000][1 + (hash(n, 'remark') % 3)::INT]"),
}
WIDE: Columns = {f"{name}{k}": (kind, sql) for k in range(20) for name, (kind, sql) in READINGS.items()}
QUOTED = READINGS | {"remark": ("STRING", """'said "' || hash(n) % 8000 || '",' || chr(10) || 'then "left"'""")}
NESTED = READINGS | {
    "place": ("STRUCT<x: DOUBLE, room: STRING>", "{x: n % 1000 / 8, room: 'R' || n % 40}"),
    "peaks": ("ARRAY<BIGINT>", "range(n % 5, 4)"),
}


@dataclass
class Workload:
    name: str
    format: str
    files: int
    rows_each: int
    columns: Columns = field(default_factory=lambda: READINGS)
    suffix: str = ""
    options: str = ""

    def query(self, first: int, end: int) -> str:
        values = ", ".join(f'{sql} AS "{name}"' for name, (_, sql) in self.columns.items())
        return f"SELECT {values} FROM range({first}, {end}) AS r(n)"

    def declaration(self) -> str:
        return ", ".join(f"`{name}` {kind}" for name, (kind, _) in self.columns.items())

    def copy(self, source: Path | str, table: str) -> str:
        header = "FORMAT_OPTIONS ('header' = 'true')" if self.format == "csv" else ""
        return f"COPY INTO {table} FROM '{source}' FILEFORMAT = {self.format} {header}"

    def source(self, folder: Path) -> Path:
        """The folder of its files, which are written once."""
        source = folder / f"{self.name}-{self.files}"
        if not source.exists():
            draft = emptied(folder / "draft")
            database = duckdb.connect()
            database.execute("SET TimeZone = 'UTC'")
            times = "" if self.format == "parquet" else ", TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'"
            for n in range(self.files):
                rows, file = self.query(n * self.rows_each, (n + 1) * self.rows_each), f"{n:07}.{self.format}"
                database.execute(
                    f"COPY ({rows}) TO '{draft / file}{self.suffix}' (FORMAT {self.format}{times}{self.options})"
                )
            draft.rename(source)
        return source


CSV = Workload("CSV", "csv", 8, 500_000)
SMALL = Workload("Small files", "json", 10_000, 20)
USUAL = [CSV, Workload("JSON", "json", 8, 250_000), Workload("Parquet", "parquet", 8, 1_000_000), SMALL]
OTHER_SHAPES = [
    Workload("200 columns", "csv", 4, 20_000, WIDE),
    Workload("All quoted", "csv", 4, 300_000, QUOTED, options=", FORCE_QUOTE *"),
    Workload("Nested JSON", "json", 4, 200_000, NESTED),
    Workload("Gzip CSV", "csv", 4, 300_000, suffix=".gz"),
]
