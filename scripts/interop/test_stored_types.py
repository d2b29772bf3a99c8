"""Types and quirks of the files that other libraries write."""

import json
import random
import uuid
import zlib
from datetime import date, datetime

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

# What the calendar of Spark 2 stores for 1 January 1000.
JULIAN_DAY = -354_280
UUID = "0b5e9c1a-7d3f-4a21-9c55-3f2a8e6d1b90"


def write_avro(path, kind, values, **more):
    schema = {"type": "record", "name": "row", "fields": [{"name": "c", "type": kind}]}
    with path.open("wb") as file:
        fastavro.writer(file, schema, [{"c": value} for value in values], **more)


def write_with_duckdb(path, query):
    duckdb.sql(f"COPY ({query}) TO '{path}'")


def test_a_shredded_variant_is_loaded(inlet):
    values = "SELECT {'n': n, 'kind': 'order', 'parts': [{'a': 1}, {'a': 2}]}::VARIANT AS v FROM range(2) t(n)"
    write_with_duckdb(inlet.home / "a.parquet", values)
    assert "typed_value" in str(pq.read_schema(inlet.home / "a.parquet"))
    inlet.run("CREATE TABLE t; COPY INTO t FROM 'a.parquet' FILEFORMAT = PARQUET COPY_OPTIONS ('mergeSchema' = 'true')")
    rows = inlet.rows("SELECT typeof(v), v:kind::string, v:n::int, v:parts[1].a::int FROM t")
    assert rows == [("variant", "order", n, 2) for n in (0, 1)]


def test_uuids_and_intervals_keep_their_values(inlet):
    write_with_duckdb(inlet.home / "a.parquet", f"SELECT ['{UUID}'::UUID] ids, INTERVAL '13 months 2 days 3 seconds' i")
    query = "SELECT ids, string(TIMESTAMP '2026-01-01' + i) FROM parquet.`a.parquet`"
    assert inlet.rows(query) == [([UUID], "2027-02-03 00:00:03")]
    as_bytes = "SELECT lower(hex(ids[0])) FROM read_files('a.parquet', schema => 'ids ARRAY<BINARY>')"
    assert inlet.rows(as_bytes) == [(uuid.UUID(UUID).hex,)]
    write_avro(inlet.home / "a.avro", {"type": "string", "logicalType": "uuid"}, [UUID.upper()])
    assert inlet.rows("SELECT c FROM avro.`a.avro`") == [(UUID.upper(),)]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (["int", "long", "null"], [1, 2**40, None], [1, 2**40, None]),
        (["string"], ["a"], ["a"]),
        (
            {"type": "map", "values": ["long", "string", "null"]},
            [{"a": 1, "b": "x", "c": None}],
            [{"a": {"member0": 1, "member1": None}, "b": {"member0": None, "member1": "x"}, "c": None}],
        ),
    ],
)
def test_a_union_has_sparks_type(inlet, kind, values, expected):
    write_avro(inlet.home / "a.avro", kind, values)
    assert inlet.rows("CREATE TABLE t AS SELECT c FROM avro.`a.avro`; SELECT c FROM t") == [(c,) for c in expected]


@pytest.mark.parametrize("name", ["a.parquet", "a.avro"])
def test_old_dates_are_converted_only_on_request(inlet, name):
    marks = {"org.apache.spark.version": "2.4.8"}
    days = pa.array([[JULIAN_DAY]], pa.list_(pa.int32())).cast(pa.list_(pa.date32()))
    pq.write_table(pa.table({"c": days}, metadata=marks), inlet.home / "a.parquet")
    dates = {"type": "array", "items": {"type": "int", "logicalType": "date"}}
    write_avro(inlet.home / "a.avro", dates, [[JULIAN_DAY]], metadata=marks)
    assert "datetimeRebaseMode" in inlet.error(f"SELECT c FROM read_files('{name}')")
    for mode, day in [("LEGACY", "1000-01-01"), ("CORRECTED", "1000-01-06")]:
        assert inlet.rows(f"SELECT c FROM read_files('{name}', datetimeRebaseMode => '{mode}')") == [([day],)]


def test_orc_times_are_read_on_both_sides_of_1970(inlet):
    times = [datetime(1969, 12, 31, 23, 59, 58, 500000), datetime(1900, 1, 2, 3, 4, 5, 6), datetime(2200, 7, 1)]
    pa.orc.write_table(pa.table({"c": [{"at": time, "day": date(1000, 1, 1)} for time in times]}), inlet.home / "a.orc")
    (inlet.home / "empty.orc").touch()
    rows = inlet.rows("SELECT typeof(c.at), string(c.at), c.day FROM orc.`./*.orc`")
    assert [(kind, datetime.fromisoformat(at), day) for kind, at, day in rows] == [
        ("timestamp", time, "1000-01-01") for time in times
    ]


def test_orc_nanoseconds_are_cut_with_a_notice(inlet):
    pa.orc.write_table(pa.table({"c": pa.array([1_123_456_789], pa.timestamp("ns"))}), inlet.home / "a.orc")
    assert inlet.rows("SELECT string(c) FROM orc.`a.orc`") == [("1970-01-01 00:00:01.123456",)]
    assert [message["class"] for message in inlet.messages] == ["NANOSECONDS_CUT"]


def test_a_footer_without_a_total_loses_no_row(inlet):
    path = inlet.home / "a.parquet"
    pq.write_table(pa.table({"id": [1, 2, 3], "tags": [[], [], []]}), path, store_schema=False)
    # The total is the field just before the list of one row group.
    total, bytes_ = b"\x16\x06\x19\x1c", path.read_bytes()
    assert bytes_.count(total) == 1
    path.write_bytes(bytes_.replace(total, b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(path).num_rows == 0
    inlet.run("CREATE TABLE t; COPY INTO t FROM 'a.parquet' FILEFORMAT = PARQUET COPY_OPTIONS ('mergeSchema' = 'true')")
    assert inlet.rows("SELECT sum(id), any_value(typeof(tags)) FROM t") == [(6, "array<string>")]


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.json.deflate", zlib.compress), ("a.json.lz4", lambda text: pa.compress(text, "lz4", asbytes=True) * 2)],
)
def test_more_codecs_are_read(inlet, name, pack):
    (inlet.home / name).write_bytes(pack("".join(json.dumps({"n": n}) + "\n" for n in range(50_000)).encode()))
    assert inlet.rows(f"SELECT count(DISTINCT n), count(*) % 50000 FROM read_files('{name}')") == [(50_000, 0)]
    (inlet.home / name).write_bytes((inlet.home / name).read_bytes()[:-200])
    assert "FAILED_READ_FILE" in inlet.error(f"SELECT count(*) FROM read_files('{name}')")


@pytest.mark.parametrize("column", ["taken", "unread"])
def test_a_large_parquet_file_is_judged_by_all_its_bytes(inlet, column):
    path, chance = inlet.home / "a.parquet", random.Random(1)
    columns = {name: [chance.random() for _ in range(400_000)] for name in ("taken", "unread")}
    load = "COPY INTO t FROM (SELECT taken FROM 'a.parquet') FILEFORMAT = PARQUET"

    def deliver():
        pq.write_table(pa.table(columns), path, row_group_size=150_000, compression="none", use_dictionary=False)

    deliver()
    inlet.run(f"CREATE TABLE t (taken DOUBLE); {load}")
    deliver()
    assert inlet.run(load)[0]["num_already_loaded_files"] == 1
    columns[column][200_000] = 0.5
    deliver()
    assert "COPY_INTO_SOURCE_FILE_CHANGED" in inlet.error(load)
