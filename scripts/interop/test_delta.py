"""Other engines read our Delta tables, and we read theirs."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

VALUES = {
    "1Y": 1,
    "9223372036854775807": 2**63 - 1,
    "1.5D": 1.5,
    "12345678901234567890.123456789": Decimal("12345678901234567890.123456789"),
    "'é, /=%'": "é, /=%",
    "true": True,
    "DATE '1500-02-28'": date(1500, 2, 28),
    "TIMESTAMP '2026-01-31 01:02:03.456789'": datetime(2026, 1, 31, 1, 2, 3, 456789, UTC),
    "TIMESTAMP_NTZ '2026-01-31 01:02:03.456789'": datetime(2026, 1, 31, 1, 2, 3, 456789),
    "X'00FF'": b"\0\xff",
    "array(1, NULL)": [1, None],
    "map('k', 1)": [("k", 1)],
    "named_struct('a b', 1)": {"a b": 1},
}


def query(table, sql="SELECT * FROM t"):
    return pa.table(QueryBuilder().register("t", table).execute(sql).read_all()).to_pylist()


@pytest.fixture(params=["disk", "s3"])
def place(request, inlet):
    """A table's path, and the options with which deltalake reaches it."""
    if request.param == "disk":
        return str(inlet.home / "t"), None
    minio, bucket = request.getfixturevalue("minio"), request.getfixturevalue("bucket")
    options = {"endpoint": minio.endpoint, "access_key_id": minio.USER, "secret_access_key": minio.SECRET}
    return f"s3://{bucket}/t", options | {"region": "us-east-1", "allow_http": "true"}


@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (c0, c3, c4, c5, c6, c7, c8)"])
def test_deltalake_reads_every_type(inlet, place, partitions):
    path, options = place
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(VALUES)).replace("a b", "a")
    inlet.run(
        f"""SET spark.databricks.delta.commitInfo.userMetadata=it's "ours"
        CREATE TABLE t {partitions} LOCATION '{path}' AS SELECT {columns}"""
    )
    table = DeltaTable(path, storage_options=options)
    assert query(table) == [{f"c{n}": value for n, value in enumerate([*list(VALUES.values())[:-1], {"a": 1}])}]
    assert next(table.history())["userMetadata"] == 'it\'s "ours"'


def test_deltalake_reads_mapped_columns(inlet):
    inlet.run("CREATE TABLE t LOCATION 't' AS SELECT 1 AS `unit price`, named_struct('a b', 2) AS s")
    assert query(DeltaTable(inlet.home / "t")) == [{"unit price": 1, "s": {"a b": 2}}]


def test_deltalake_reads_our_checkpoint_and_statistics(inlet):
    inserts = "".join(f"INSERT INTO t VALUES ({n}, 'x'), ({n + 10}, NULL);" for n in range(3))
    inlet.run(f"CREATE TABLE t (n INT, s STRING) LOCATION 't' TBLPROPERTIES (delta.checkpointInterval = 3); {inserts}")
    for version in range(3):
        (inlet.home / f"t/_delta_log/{version:020}.json").unlink()
    files = pa.table(DeltaTable(inlet.home / "t").get_add_actions(flatten=True)).to_pylist()
    found = sorted((file["num_records"], file["min.n"], file["max.n"], file["null_count.s"]) for file in files)
    assert found == [(2, n, n + 10, 1) for n in range(3)]


def test_we_read_and_load_into_a_table_of_deltalakes(inlet, place):
    path, options = place
    rows = pa.table({"n": [1, 2, 3], "day": ["a b", "c/d", None]})
    write_deltalake(path, rows, partition_by=["day"], storage_options=options)
    table = DeltaTable(path, storage_options=options)
    table.delete("n = 1")
    table.alter.add_constraint({"small": "n < 10"})
    table.create_checkpoint()
    assert inlet.rows(f"SELECT * FROM delta.`{path}` ORDER BY n") == [(2, "c/d"), (3, None)]

    copy = f"COPY INTO delta.`{path}` FROM 'a.json' FILEFORMAT = JSON"
    (inlet.home / "a.json").write_text('{"n": 40, "day": "e"}')
    assert inlet.error(copy).startswith("[DELTA_VIOLATE_CONSTRAINT_WITH_VALUES]")
    (inlet.home / "a.json").write_text('{"n": 4, "day": "e"}')
    inlet.run(f"{copy}; INSERT INTO delta.`{path}` REPLACE WHERE day = 'c/d' VALUES (5, 'c/d')")
    found = query(DeltaTable(path, storage_options=options), "SELECT n, day FROM t ORDER BY n")
    assert [tuple(row.values()) for row in found] == [(3, None), (4, "e"), (5, "c/d")]


def test_duckdb_reads_a_stored_object_metadata_struct(inlet, minio, bucket):
    labels = {"ContentType": "text/csv", "Metadata": {"batch": "7"}, "Tagging": "env=prod"}
    minio.client.put_object(Bucket=bucket, Key="in/a.csv", Body=b"x,y\n", **labels)
    inlet.run(
        f"""CREATE TABLE t (_c0 STRING, _c1 STRING, _object_metadata STRUCT<mime_type: STRING, etag: STRING,
          user_metadata: VARIANT, system_metadata: VARIANT, tags: VARIANT>) LOCATION 't';
        COPY INTO t FROM (SELECT *, _object_metadata FROM 's3://{bucket}/in') FILEFORMAT = CSV"""
    )
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    sql = f"""SELECT m.mime_type, m.user_metadata::JSON, m.tags::JSON, m.system_metadata::JSON
              FROM (SELECT _object_metadata AS m FROM '{inlet.home}/t/*.parquet')"""
    [(mime_type, user, tags, system)] = database.sql(sql).fetchall()
    assert (mime_type, json.loads(user), json.loads(tags)) == ("text/csv", {"batch": "7"}, {"env": "prod"})
    assert json.loads(system)["Content-Length"] == "4"
