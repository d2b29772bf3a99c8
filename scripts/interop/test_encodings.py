"""Whether pages are encoded or copied, three other readers get the same values, and the bounds are right."""

import datetime
import decimal
import functools
import math
import os
import random
from collections import Counter

import duckdb
import polars
import pyarrow as pa
import pyarrow.compute as pc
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
        "near": (
            "STRING",
            pa.string(),
            lambda n: "k" * chance.randrange(17, 36) + "".join(chance.choices("\0kl", k=n % 3)),
        ),
        "late": ("STRING", pa.string(), lambda n: str(n) if n > rows * 0.9 else None),
        "early": ("BIGINT", pa.int64(), lambda n: n * n if n < 1500 else None),
        "nested": ("ARRAY<INT>", pa.list_(pa.int32()), lambda n: [n] * (n % 3)),
    }


@functools.cache
def made_up(rows, null_share):
    """Some rows, and their columns in SQL."""
    chance = random.Random(rows)
    made = columns(chance, rows)
    arrays = {
        name: pa.array([None if chance.random() < null_share else value(n) for n in range(rows)], kind)
        for name, (_, kind, value) in made.items()
    }
    declared = ", ".join(f"`{name}` {sql}" for name, (sql, _, _) in made.items())
    return pa.table({"n": pa.array(range(rows), pa.int32())} | arrays), f"n INT NOT NULL, {declared}"


def data_files(inlet):
    return [str(file) for file in (inlet.home / "t").rglob("part-*.parquet")]


def chunks(files):
    for metadata in map(pq.read_metadata, files):
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            yield from map(group.column, range(group.num_columns))


def copied_rows(inlet):
    """For each column, how many rows the table has under zstd, which only a source can bring."""
    rows = Counter()
    for chunk in chunks(data_files(inlet)):
        rows[chunk.path_in_schema] += chunk.num_values * (chunk.compression == "ZSTD")
    return +rows


def check_table(inlet, expected):
    files = data_files(inlet)
    by_duckdb, by_polars = duckdb.read_parquet(files).to_arrow_table(), polars.read_parquet(files).to_arrow()
    for read in pq.read_table(files), by_duckdb, by_polars:
        read = read.cast(expected.schema).sort_by("n")
        assert [name for name in expected.column_names if read[name] != expected[name]] == []
    assert inlet.rows("SELECT count(long) FROM t") == [(len(expected["long"].drop_null()),)]

    for file in map(pq.ParquetFile, files):
        for group in range(file.num_row_groups):
            for at, column in enumerate(file.read_row_group(group).columns[:-1]):
                chunk, values = file.metadata.row_group(group).column(at), column.drop_null().to_pylist()
                assert chunk.statistics.null_count == column.null_count
                if values and isinstance(values[0], str):
                    low, high = chunk.statistics.min, chunk.statistics.max
                    assert low == min(values).encode()[:64].decode(errors="ignore")
                    assert high == max(values) or high > max(values) and len(max(values).encode()) > 64
                    assert len(high.encode()) <= 65
                elif values:
                    assert (chunk.statistics.min, chunk.statistics.max) == (min(values), max(values))


def load(inlet, declared, source="'in.parquet'", encodings="all"):
    inlet.run(
        f"CREATE TABLE t ({declared}) LOCATION 't' TBLPROPERTIES (write.parquet.encodings = '{encodings}');"
        f"COPY INTO t FROM {source} FILEFORMAT = PARQUET"
    )


@pytest.mark.parametrize("rows,null_share", [(1, 0), (130, 0.5), (40_001, 0), (25_000, 0.3)])
@pytest.mark.parametrize("encodings", ["all", "basic"])
def test_encoded_pages(inlet, encodings, rows, null_share):
    source, declared = made_up(rows, null_share)
    pq.write_table(source, inlet.home / "in.parquet", compression="none")
    load(inlet, declared, encodings=encodings)
    check_table(inlet, source)
    assert inlet.rows("SELECT count(*) FROM (SELECT * FROM t EXCEPT SELECT * FROM parquet.`in.parquet`)") == [(0,)]
    used = {encoding for chunk in chunks(data_files(inlet)) for encoding in chunk.encodings}
    deltas = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY"} if encodings == "all" else set()
    assert rows < 1000 or used == {"PLAIN", "RLE", "RLE_DICTIONARY"} | deltas


ROWS, GROUP = 50_000, 24_576
WRITERS = {
    "pyarrow": lambda rows, path, codec: pq.write_table(
        rows,
        path,
        row_group_size=GROUP,
        compression=codec,
        data_page_version="2.0",
        write_statistics=False,
        write_page_checksum=True,
    ),
    "pyarrow, version 1 pages": lambda rows, path, codec: pq.write_table(
        rows, path, row_group_size=GROUP, compression=codec, data_page_version="1.0"
    ),
    "duckdb": lambda rows, path, codec: duckdb.from_arrow(rows).write_parquet(
        str(path), row_group_size=GROUP, compression=codec
    ),
    "polars": lambda rows, path, codec: polars.from_arrow(rows).write_parquet(
        path, row_group_size=GROUP, compression=codec
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("codec", ["zstd", "snappy"])
def test_pages_are_copied_unless_encoding_halves_them(inlet, writer, codec):
    source, declared = made_up(ROWS, 0.1)
    WRITERS[writer](source, inlet.home / "in.parquet", codec)
    load(inlet, declared)
    check_table(inlet, source)
    assert inlet.rows("SELECT count(*) FROM (SELECT * FROM t EXCEPT SELECT * FROM parquet.`in.parquet`)") == [(0,)]
    # Encoded rows would not end their groups where the source does.
    assert [chunk.num_values for chunk in chunks(data_files(inlet)) if chunk.path_in_schema == "n"].count(GROUP) == 2
    if codec == "zstd":
        copied = copied_rows(inlet)
        assert all(copied[name] == 2 * GROUP for name in ["wild", "real", "word", "long"]), copied
        assert not {"n", "serial", "tiny", "huge"} & {*copied}


@pytest.mark.parametrize(
    "written",
    [
        {"row_group_size": 5000},
        {"use_dictionary": False, "column_encoding": {"long": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
)
def test_other_pages_are_encoded(inlet, written):
    source, declared = made_up(ROWS, 0.1)
    pq.write_table(source, inlet.home / "in.parquet", compression="zstd", **written)
    load(inlet, declared)
    check_table(inlet, source)
    assert copied_rows(inlet)["long"] == 0


@pytest.mark.parametrize("version,copied", [("1.0", ROWS), ("2.0", 0)])
def test_basic_encodings_take_only_pages_of_version_1(inlet, version, copied):
    source, declared = made_up(ROWS, 0.1)
    pq.write_table(source, inlet.home / "in.parquet", compression="zstd", data_page_version=version)
    load(inlet, declared, encodings="basic")
    check_table(inlet, source)
    assert copied_rows(inlet)["long"] == copied


def test_a_category_that_no_row_has_stays_out_of_the_table(inlet):
    source, declared = made_up(ROWS, 0.1)
    words = pa.concat_arrays([pa.array(["~ withdrawn"]), source["word"].chunk(0)]).dictionary_encode()[1:]
    pq.write_table(
        source.set_column(source.column_names.index("word"), "word", words),
        inlet.home / "in.parquet",
        compression="zstd",
    )
    load(inlet, declared)
    check_table(inlet, source)
    assert (copied_rows(inlet)["word"], copied_rows(inlet)["long"]) == (0, ROWS)


def test_a_wrong_page_header_is_not_copied(inlet):
    source, declared = made_up(ROWS, 0.1)
    path = inlet.home / "in.parquet"
    pq.write_table(source, path, use_dictionary=False, data_page_version="1.0")
    content = bytearray(path.read_bytes())
    # The header's second field, the uncompressed size, grows by one.
    content[next(chunk for chunk in chunks([path]) if chunk.path_in_schema == "wild").data_page_offset + 3] += 2
    path.write_bytes(content)
    with pytest.raises(OSError, match="expected size"):
        pq.read_table(path)
    load(inlet, declared)
    check_table(inlet, source)


def test_a_page_that_fails_its_checksum_is_refused(inlet):
    path, value = inlet.home / "in.parquet", 0x1122334455667788
    pq.write_table(pa.table({"n": [value]}), path, write_page_checksum=True, compression="none")
    path.write_bytes(path.read_bytes().replace(value.to_bytes(8, "little"), (value + 1).to_bytes(8, "little")))
    assert "checksum" in inlet.error("SELECT * FROM parquet.`in.parquet`")


def test_only_unchanged_columns_are_copied(inlet):
    source, declared = made_up(ROWS, 0.1)
    # The table's column may hold NULL, so its pages need levels that these lack.
    source = source.set_column(2, pa.field("wild", pa.int64(), nullable=False), source["wild"].fill_null(0))
    WRITERS["pyarrow"](source, inlet.home / "in.parquet", "zstd")
    load(
        inlet,
        declared,
        "(SELECT * EXCEPT (real, word, path), -real AS real, path AS word, word AS path FROM 'in.parquet')",
    )
    expected = source
    for name, values in {"real": pc.negate(source["real"]), "word": source["path"], "path": source["word"]}.items():
        expected = expected.set_column(expected.column_names.index(name), name, values)
    check_table(inlet, expected)
    copied = copied_rows(inlet)
    assert [copied[name] for name in ["wild", "real", "word", "path"]] == [0, 0, 2 * GROUP, 2 * GROUP]


@pytest.mark.parametrize(
    "dropped", [range(0, 1), range(9000, 9001), range(8192, 16_384), range(16_384, GROUP), range(16_384, ROWS)]
)
def test_a_row_group_that_loses_rows_is_encoded(inlet, dropped):
    source, declared = made_up(ROWS, 0.1)
    WRITERS["pyarrow"](source, inlet.home / "in.parquet", "zstd")
    inlet.run(
        f"CREATE TABLE t ({declared}) LOCATION 't';"
        f"INSERT INTO t SELECT * FROM parquet.`in.parquet` WHERE n + 0 NOT BETWEEN {dropped[0]} AND {dropped[-1]}"
    )
    check_table(inlet, pa.concat_tables([source[: dropped.start], source[dropped.stop :]]))
    assert copied_rows(inlet)["long"] <= GROUP


def test_pages_with_more_rows_than_the_footer_says_are_encoded(inlet):
    source, declared = made_up(ROWS, 0.1)
    path = inlet.home / "in.parquet"
    pq.write_table(source[:GROUP], path)
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # In Thrift, a field of 24,576 becomes one of 16,384.
    path.write_bytes(content[:start] + content[start:].replace(b"\x16\x80\x80\x03", b"\x16\x80\x80\x02"))
    assert pq.read_metadata(path).row_group(0).num_rows == 16_384
    load(inlet, declared)
    check_table(inlet, source[:GROUP])


def test_a_file_does_not_outgrow_its_target_to_finish_a_copy(inlet):
    chance = random.Random(0)
    pq.write_table(pa.table({"k": [chance.getrandbits(63) for _ in range(300_000)]}), inlet.home / "in.parquet")
    inlet.run(
        "CREATE TABLE t LOCATION 't' TBLPROPERTIES (delta.targetFileSize = '8mb') AS "
        "SELECT k, sha2(string(k), 512) AS wide FROM parquet.`in.parquet`"
    )
    assert max(map(os.path.getsize, data_files(inlet))) < 12 << 20
    assert inlet.rows("SELECT count(DISTINCT k) FROM t") == [(300_000,)]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("null_share", [0, 0.3])
def test_a_column_that_is_one_large_page(inlet, version, null_share):
    chance, rows = random.Random(0), 300_000
    makers = {
        "real": chance.random,
        "path": lambda: f"/é/{chance.getrandbits(chance.randrange(200)):x}" * chance.choice([1] * 9999 + [9000]),
        "huge": lambda: decimal.Decimal(chance.getrandbits(80)),
    }
    values = {
        name: [None if chance.random() < null_share else make() for _ in range(rows)] for name, make in makers.items()
    }
    source = pa.table({"n": range(rows)} | values)
    source = source.cast(source.schema.set(0, pa.field("n", pa.int64(), nullable=False)))
    one_page = {"data_page_size": 1 << 30, "max_rows_per_page": rows, "use_dictionary": False}
    pq.write_table(source, inlet.home / "in.parquet", data_page_version=version, **one_page)
    # The second skips into the middle of each page.
    for name, first in {"whole": 0, "end": 250_001}.items():
        inlet.run(
            f"CREATE TABLE {name}_rows LOCATION '{name}' TBLPROPERTIES (delta.parquet.compression.codec = 'zstd') AS "
            f"SELECT * FROM parquet.`in.parquet` WHERE n >= {first}"
        )
        read = pq.read_table([*map(str, (inlet.home / name).glob("*.parquet"))])
        assert read.cast(source.schema).sort_by("n") == source[first:]


@pytest.mark.parametrize("table_format", ["delta", "iceberg"])
def test_an_update_copies_the_columns_that_it_leaves_alone(inlet, table_format):
    source, declared = made_up(ROWS, 0.1)
    WRITERS["pyarrow"](source, inlet.home / "in.parquet", "zstd")
    inlet.run(
        f"CREATE TABLE t ({declared}) USING {table_format} LOCATION 't';"
        "COPY INTO t FROM 'in.parquet' FILEFORMAT = PARQUET"
    )
    loaded = data_files(inlet)
    assert inlet.rows("UPDATE t SET real = -real WHERE n >= 10") == [(ROWS - 10,)]
    for file in loaded:
        os.remove(file)
    real = pc.if_else(pa.array(n >= 10 for n in range(ROWS)), pc.negate(source["real"]), source["real"])
    check_table(inlet, source.set_column(source.column_names.index("real"), "real", real))
    copied = copied_rows(inlet)
    assert [copied[name] for name in ["wild", "long", "real"]] == [2 * GROUP, 2 * GROUP, 0]


@pytest.mark.parametrize("condition", ["true", "n % 300000 < 100000", "n % 300000 > 200000"])
def test_large_row_groups_take_turns_in_memory(inlet, condition):
    """The scan waits for the memory of groups whose pages the writer has copied, or has begun to."""
    source = "SELECT i AS n, md5(i::VARCHAR) AS long FROM range(2_400_000) AS r(i)"
    pq.write_table(duckdb.sql(source).to_arrow_table(), inlet.home / "in.parquet", row_group_size=300_000)
    assert pq.read_metadata(inlet.home / "in.parquet").row_group(0).column(1).total_compressed_size > 8 << 20
    inlet.run(f"CREATE TABLE t LOCATION 't' AS SELECT * FROM parquet.`in.parquet` WHERE {condition}")
    digest = "count(*), sum(hash(n, long))"
    expected = duckdb.sql(source).filter(condition).aggregate(digest).fetchall()
    assert duckdb.read_parquet(data_files(inlet)).aggregate(digest).fetchall() == expected
