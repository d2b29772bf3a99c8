"""Files that other libraries wrote."""

import bz2
import gzip
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

ROW = {
    "id": 1,
    "name": "Zoë",
    "price": Decimal("12.30"),
    "day": date(2026, 1, 31),
    "at": datetime(2026, 1, 31, 1, 2, 3, 456789, UTC),
    "tags": ["a", None],
    "place": {"x": 1.5},
}
TABLE = pa.Table.from_pylist([ROW, dict.fromkeys(ROW) | {"id": 2}])
AS_TEXT = "{1, Zoë, 12.30, 2026-01-31, 2026-01-31 01:02:03.456789, [a, null], {1.5}}"


def write_avro(path, codec):
    types = {
        "id": "long",
        "name": "string",
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
        "day": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "tags": {"type": "array", "items": ["string", "null"]},
        "place": {"type": "record", "name": "place", "fields": [{"name": "x", "type": "double"}]},
    }
    fields = [{"name": name, "type": ["null", kind]} for name, kind in types.items()]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, TABLE.to_pylist(), codec=codec)


WRITERS = {
    "plain.avro": lambda path: write_avro(path, "null"),
    "deflate.avro": lambda path: write_avro(path, "deflate"),
    "zlib.orc": lambda path: pa.orc.write_table(TABLE, path, compression="zlib"),
    "zstd.orc": lambda path: pa.orc.write_table(TABLE, path, compression="zstd"),
    "v2.parquet": lambda path: pq.write_table(TABLE, path, compression="zstd", data_page_version="2.0"),
    "int96.parquet": lambda path: pq.write_table(TABLE, path, use_deprecated_int96_timestamps=True, store_schema=False),
    "duckdb.parquet": lambda path: duckdb.from_arrow(TABLE).write_parquet(str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_value_arrives(inlet, name):
    WRITERS[name](inlet.home / name)
    kind = name.partition(".")[2]
    inlet.run(f"CREATE TABLE t; COPY INTO t FROM '{name}' FILEFORMAT = {kind} COPY_OPTIONS ('mergeSchema' = 'true')")
    expected = [(AS_TEXT,), ("{2, null, null, null, null, null, null}",)]
    for source in ["t", f"read_files('{name}')"]:
        assert inlet.rows(f"SELECT string(struct({', '.join(ROW)})) FROM {source} ORDER BY id") == expected
    hidden = f"SELECT DISTINCT _metadata.file_name, _object_metadata.etag IS NULL FROM {kind}.`{name}`"
    assert inlet.rows(hidden) == [(name, False)]


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_or_misnamed_file_is_an_error(inlet, name):
    WRITERS[name](path := inlet.home / name)
    kind = name.partition(".")[2]
    assert (
        f"seems to be a{'' if kind == 'parquet' else 'n'} {kind}" in inlet.error(f"SELECT * FROM csv.`{name}`").lower()
    )
    path.write_bytes(path.read_bytes()[:-20])
    error = inlet.error(f"SELECT * FROM {kind}.`{name}`")
    assert error.startswith("[FAILED_READ_FILE]") and name in error


def test_parquet_files_merge_by_name_and_lose_nothing(inlet):
    (inlet.home / "in").mkdir()
    pq.write_table(pa.table({"n": pa.array([-1], pa.int8()), "a": ["x"]}), inlet.home / "in/1.parquet")
    pq.write_table(pa.table({"b": [True], "N": pa.array([2**64 - 1], pa.uint64())}), inlet.home / "in/2.parquet")
    assert inlet.rows("SELECT * FROM parquet.`in` ORDER BY n") == [(-1, "x", None), (2**64 - 1, None, True)]
    error = inlet.error("CREATE TABLE t (n BIGINT, a STRING, b BOOLEAN); COPY INTO t FROM 'in' FILEFORMAT = PARQUET")
    assert "2.parquet" in error and str(2**64 - 1) in error


def test_nanoseconds_are_not_dropped_in_silence(inlet):
    pq.write_table(pa.table({"at": pa.array([1000], pa.timestamp("ns", "UTC"))}), inlet.home / "whole.parquet")
    pq.write_table(pa.table({"at": pa.array([1001], pa.timestamp("ns", "UTC"))}), inlet.home / "fine.parquet")
    inlet.run("CREATE TABLE t (at TIMESTAMP); COPY INTO t FROM 'whole.parquet' FILEFORMAT = PARQUET")
    error = inlet.error("COPY INTO t FROM 'fine.parquet' FILEFORMAT = PARQUET")
    assert "fine.parquet" in error and "CAST" in error
    inlet.run("COPY INTO t FROM (SELECT at::TIMESTAMP AS at FROM 'fine.parquet') FILEFORMAT = PARQUET")
    assert inlet.rows("SELECT unix_micros(at) FROM t") == [(1,), (1,)]


@pytest.mark.parametrize(
    "extension, compress",
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda text: pa.compress(text, "zstd", asbytes=True)),
    ],
)
def test_every_member_of_a_compressed_file_is_read(inlet, extension, compress):
    (path := inlet.home / f"a.csv.{extension}").write_bytes(compress(b"n\n1\n") + compress(b"2\n"))
    assert inlet.rows(f"SELECT n FROM read_files('{path}')") == [(1,), (2,)]
    path.write_bytes(path.read_bytes()[:-3])
    assert inlet.error(f"SELECT n FROM read_files('{path}')").startswith("[FAILED_READ_FILE]")


def test_a_zip_archive_is_one_object_of_several_files(inlet):
    with zipfile.ZipFile(inlet.home / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one.csv", "n,s\n1,x\n")
        archive.writestr("folder/two.csv", "s;n\ny;2\n")
        archive.writestr("__MACOSX/._one.csv", "\0\5")
    copy = "COPY INTO t FROM 'a.zip' FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
    found = inlet.rows(f"CREATE TABLE t (n INT, s STRING); {copy}; SELECT * FROM t ORDER BY n")
    assert found == [(2, 2, 0, 1, 0, 0), (1, "x"), (2, "y")]
