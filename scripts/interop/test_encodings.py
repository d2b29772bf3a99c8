"""Whichever encodings the writer chooses, three other readers get the same values, and the bounds are right."""

import datetime
import decimal
import math
import random

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def columns(chance, rows):
    """For each column its SQL type, its Arrow type and the value of a row."""
    words = ["".join(chance.choices("abé😀\0", k=chance.randrange(40))) for _ in range(3000)]
    return {
        "serial": ("BIGINT", pa.int64(), lambda n: 10**12 + n * 37),
        "wild": ("BIGINT", pa.int64(), lambda n: chance.randrange(-(2**63), 2**63)),
        "wraps": ("BIGINT", pa.int64(), lambda n: n if n < 2000 else (-(2**63) + n, 2**63 - n)[n % 2]),
        "widths": ("BIGINT", pa.int64(), lambda n: n + chance.getrandbits(n // 128 % 64)),
        "wraps32": ("INT", pa.int32(), lambda n: n if n < 2000 else (-(2**31) + n, 2**31 - n)[n % 2]),
        "runs": ("SMALLINT", pa.int16(), lambda n: chance.randrange(-5, 5) * 3000 if n // 100 % 2 else 7),
        "tiny": ("TINYINT", pa.int8(), lambda n: chance.randrange(-128, 128)),
        "real": ("DOUBLE", pa.float64(), lambda n: chance.gauss(0, 1e9)),
        "few": ("FLOAT", pa.float32(), lambda n: chance.choice([0.0, 1.5, -math.inf])),
        "ok": ("BOOLEAN", pa.bool_(), lambda n: chance.random() < 0.3),
        "day": ("DATE", pa.date32(), lambda n: datetime.date(1969, 12, 1) + datetime.timedelta(n // 500)),
        "at": ("TIMESTAMP", pa.timestamp("us", "UTC"), lambda n: EPOCH + datetime.timedelta(0, n - 99, n)),
        "price": ("DECIMAL(9,2)", pa.decimal128(9, 2), lambda n: decimal.Decimal(n - 500) / 100),
        "total": ("DECIMAL(18,2)", pa.decimal128(18, 2), lambda n: decimal.Decimal(chance.getrandbits(50)) / -100),
        "huge": ("DECIMAL(38,2)", pa.decimal128(38, 2), lambda n: decimal.Decimal(chance.getrandbits(80))),
        "word": ("STRING", pa.string(), lambda n: chance.choice(words)),
        "path": ("STRING", pa.string(), lambda n: f"s3://bucket/{chance.choice('éè')}/{chance.getrandbits(n % 300):x}"),
        "long": ("STRING", pa.string(), lambda n: "😀" * 30 + chance.randbytes(40_000 if n % 9000 == 5 else 20).hex()),
        "outgrows": ("STRING", pa.string(), lambda n: "" if n < 2000 else chance.randbytes(60).hex()),
        "late": ("STRING", pa.string(), lambda n: str(n) if n > rows * 0.9 else None),
        "early": ("BIGINT", pa.int64(), lambda n: n * n if n < 1500 else None),
        "nested": ("ARRAY<INT>", pa.list_(pa.int32()), lambda n: [n] * (n % 3)),
    }


@pytest.mark.parametrize("rows,null_share", [(1, 0), (130, 0.5), (40_001, 0), (25_000, 0.3)])
@pytest.mark.parametrize("encodings", ["all", "basic"])
def test_other_readers_agree(inlet, encodings, rows, null_share):
    chance = random.Random(rows)
    made = columns(chance, rows)
    arrays = {
        name: pa.array([None if chance.random() < null_share else value(n) for n in range(rows)], kind)
        for name, (_, kind, value) in made.items()
    }
    source = pa.table({"n": pa.array(range(rows), pa.int32())} | arrays)
    pq.write_table(source, inlet.home / "in.parquet")
    declared = ", ".join(f"`{name}` {sql}" for name, (sql, _, _) in made.items())
    inlet.run(
        f"CREATE TABLE t (n INT NOT NULL, {declared}) LOCATION 't' "
        f"TBLPROPERTIES (write.parquet.encodings = '{encodings}');"
        "COPY INTO t FROM 'in.parquet' FILEFORMAT = PARQUET"
    )

    files = [str(file) for file in (inlet.home / "t").rglob("part-*.parquet")]
    by_duckdb, by_polars = duckdb.read_parquet(files).to_arrow_table(), polars.read_parquet(files).to_arrow()
    for read in pq.read_table(files), by_duckdb, by_polars:
        read = read.cast(source.schema).sort_by("n")
        assert [name for name in source.column_names if read[name] != source[name]] == []
    assert inlet.rows("SELECT count(*) FROM (SELECT * FROM t EXCEPT SELECT * FROM parquet.`in.parquet`)") == [(0,)]

    used = set()
    for file in map(pq.ParquetFile, files):
        for group in range(file.num_row_groups):
            for at, column in enumerate(file.read_row_group(group).columns[:-1]):
                chunk, values = file.metadata.row_group(group).column(at), column.drop_null().to_pylist()
                used |= {*chunk.encodings}
                assert chunk.statistics.null_count == column.null_count
                if values and isinstance(values[0], str):
                    assert min(values).startswith(chunk.statistics.min) and chunk.statistics.max >= max(values)
                    assert len(chunk.statistics.max.encode()) <= 65
                elif values:
                    assert (chunk.statistics.min, chunk.statistics.max) == (min(values), max(values))
    deltas = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY"} if encodings == "all" else set()
    assert rows < 1000 or used == {"PLAIN", "RLE", "RLE_DICTIONARY"} | deltas
