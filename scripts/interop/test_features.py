"""Other engines read our vectors, clones and converted tables, and we read their feeds, tags and branches."""

import json
import shutil
import sqlite3
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from readers import by_duckdb, changes_by_deltalake
from test_delta import query

DELTA, ICEBERG = "delta.`./t`", "iceberg.`./t`"
WITH_VECTORS = "TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true)"
AT_ONCE = "SET spark.databricks.delta.retentionDurationCheck.enabled = false;"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("table_format", "properties"),
    [
        ("delta", "delta.enableDeletionVectors = true"),
        ("iceberg", "write.update.mode = 'merge-on-read'"),
        ("iceberg", "write.update.mode = 'merge-on-read', 'format-version' = '3'"),
    ],
)
def test_the_bytes_written_follow_the_changed_rows(inlet, table_format, properties):
    table, folder = f"{table_format}.`./t`", inlet.home / "t"
    inlet.run(
        f"CREATE TABLE {table} TBLPROPERTIES ({properties}) AS SELECT id, md5(string(id)) AS n FROM range(100000)"
    )
    before = size_of(folder)
    inlet.run(f"UPDATE {table} SET n = NULL WHERE id % 1000 = 0; UPDATE {table} SET n = NULL WHERE id % 1000 = 1")
    assert size_of(folder) - before < before / 50
    assert by_duckdb(table_format, folder, "count(*), count(n)") == [(100_000, 99_800)]
    if table_format == "iceberg":
        tasks = list(StaticTable.from_metadata(str(folder)).scan().plan_files())
        assert max(len(task.delete_files) for task in tasks) == 1
    inlet.run(f"REORG TABLE {table} APPLY (PURGE); {AT_ONCE} VACUUM {table} RETAIN 0 HOURS")
    assert [path for path in folder.rglob("*") if "delet" in path.name] == []
    assert by_duckdb(table_format, folder, "count(*), count(n)") == [(100_000, 99_800)]


@pytest.mark.parametrize(
    ("codec", "stored"),
    [("zstd", "ZSTD"), ("GZIP", "GZIP"), ("lz4", "LZ4"), ("snappy", "SNAPPY"), ("uncompressed", "UNCOMPRESSED")],
)
def test_every_column_has_the_codec(inlet, codec, stored):
    source = pa.table({"id": range(400_000), "noise": [hash(str(n)) for n in range(400_000)]})
    pq.write_table(source, inlet.home / "in.parquet", compression="snappy")
    rows = "SELECT *, array(id) AS ids, string(id % 3) AS kind FROM parquet.`in.parquet`"
    inlet.run(
        f"""CREATE TABLE delta.`./d` TBLPROPERTIES (delta.parquet.compression.codec = '{codec}') AS {rows};
        CREATE TABLE iceberg.`./i` TBLPROPERTIES ('write.parquet.compression-codec' = '{codec}') AS {rows};
        INSERT OVERWRITE DIRECTORY 'p' USING parquet OPTIONS (compression = '{codec}') {rows}"""
    )
    for folder in ["d", "i/data", "p"]:
        files = sorted((inlet.home / folder).glob("*.parquet"))
        groups = [pq.read_metadata(file).row_group(0) for file in files]
        assert {group.column(at).compression for group in groups for at in range(4)} == {stored}
        assert pq.read_table(files, columns=["id", "noise"]).sort_by("id").to_pydict() == source.to_pydict()


def test_the_feed_of_a_table_that_deltalake_changed(inlet):
    folder = inlet.home / "t"
    rows = pa.table({"id": [1, 2, 3], "part": ["a b", "a b", None]})
    write_deltalake(folder, rows, partition_by=["part"], configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(folder).update({"id": "id + 10"}, predicate="id = 1")
    DeltaTable(folder).delete("id = 2")
    write_deltalake(folder, rows, mode="overwrite")
    found = inlet.rows("SELECT _commit_version, _change_type, id, part FROM table_changes_by_path('t', 0)")
    assert sorted(found, key=str) == sorted(changes_by_deltalake(folder, ["id", "part"]), key=str)


def test_a_data_file_with_an_empty_change_type_is_told_by_its_commit(inlet):
    """Delta's own engine leaves that column in the files that it writes anew."""
    inlet.run(f"CREATE TABLE {DELTA} (id BIGINT) {WITH_VECTORS}")
    file = inlet.home / "t/theirs.parquet"
    pq.write_table(pa.table({"id": [7], "_change_type": pa.array([None], pa.string())}), file)
    add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "modificationTime": 0}
    (inlet.home / f"t/_delta_log/{1:020}.json").write_text(json.dumps({"add": add | {"dataChange": True}}))
    deleted = "SELECT id, _commit_version FROM table_changes_by_path('t', 0) WHERE _change_type = 'delete'"
    assert inlet.rows(f"TRUNCATE TABLE {DELTA}; {deleted}") == [(7, 2)]


def test_pyspark_reads_and_streams_a_feed(inlet, spark):
    spark.sql(f"CREATE TABLE t {WITH_VECTORS} AS SELECT id, 0 AS n FROM range(4)")

    def catch_up():
        changes = spark.readStream.option("readChangeFeed", True).table("t")
        writer = changes.writeStream.option("checkpointLocation", str(inlet.home / "checkpoint"))
        writer.trigger(availableNow=True).toTable("changes").awaitTermination()

    catch_up()
    spark.sql("UPDATE t SET n = 1 WHERE id = 2")
    catch_up()
    feed = spark.read.option("readChangeFeed", "true").option("startingVersion", 0).table("t")
    assert sorted(spark.table("changes").collect()) == sorted(feed.collect())
    assert feed.where("_commit_version = 1").count() == 2


def test_a_shallow_clone_is_read_after_its_source_is_vacuumed(inlet):
    inlet.run(
        f"""CREATE TABLE delta.`./a b` PARTITIONED BY (part) {WITH_VECTORS} AS SELECT id, 'x %' AS part FROM range(9);
        DELETE FROM delta.`./a b` WHERE id = 0;
        CREATE TABLE {DELTA} SHALLOW CLONE delta.`./a b`;
        TRUNCATE TABLE delta.`./a b`; {AT_ONCE} VACUUM delta.`./a b` RETAIN 0 HOURS"""
    )
    assert [message["class"] for message in inlet.messages] == ["KEPT_FOR_CLONE"]
    assert list((inlet.home / "t").rglob("*.parquet")) == []
    found = query(DeltaTable(inlet.home / "t"), "SELECT * FROM t ORDER BY id")
    assert found == [{"id": key, "part": "x %"} for key in range(1, 9)]

    shutil.rmtree(inlet.home / "t")
    inlet.run(f"{AT_ONCE} VACUUM delta.`./a b` RETAIN 0 HOURS")
    assert list((inlet.home / "a b").rglob("*.parquet")) == []


def test_only_a_deep_clone_goes_to_another_store(inlet, bucket):
    source = f"delta.`s3://{bucket}/source`"
    inlet.run(f"CREATE TABLE {source} {WITH_VECTORS} AS FROM range(9); DELETE FROM {source} WHERE id = 8")
    assert "DEEP CLONE" in inlet.error(f"CREATE TABLE {DELTA} SHALLOW CLONE {source}")
    inlet.run(f"CREATE TABLE {DELTA} DEEP CLONE {source}; CREATE TABLE delta.`s3://{bucket}/c` SHALLOW CLONE {source}")
    assert by_duckdb("delta", inlet.home / "t", "sum(id)") == inlet.rows(f"SELECT sum(id) FROM delta.`s3://{bucket}/c`")


def test_convert_leaves_the_files_as_they_are(inlet):
    rows = pa.table({"id": [1, 2, 3], "day": [date(2026, 1, 31)] * 2 + [None], "city": ["a b/é%", "x", "x"]})
    folder = inlet.home / "t"
    ds.write_dataset(rows, folder, format="parquet", partitioning=["day", "city"], partitioning_flavor="hive")
    before = {path: path.read_bytes() for path in folder.rglob("*.parquet")}
    inlet.run("CONVERT TO DELTA parquet.`./t`")
    assert query(DeltaTable(folder), "SELECT * FROM t ORDER BY id") == rows.to_pylist()
    assert inlet.rows(f"SELECT city FROM {DELTA} WHERE id = 1") == [("a b/é%",)]
    adds = pa.table(DeltaTable(folder).get_add_actions(flatten=True))
    assert sorted(adds["max.id"].to_pylist()) == [1, 2, 3]
    assert {path: path.read_bytes() for path in folder.rglob("*.parquet")} == before


def test_convert_refuses_files_of_different_types(inlet):
    (inlet.home / "t").mkdir()
    for kind in [pa.int32(), pa.int64()]:
        pq.write_table(pa.table({"id": pa.array([1], kind)}), inlet.home / f"t/{kind}.parquet")
    assert "`id` is int" in inlet.error("CONVERT TO DELTA parquet.`./t`")
    assert len(list((inlet.home / "t").iterdir())) == 2


def test_a_uniform_table_has_an_id_for_every_part(inlet):
    inlet.run(
        f"""CREATE TABLE {DELTA} TBLPROPERTIES (delta.enableIcebergCompatV2 = true)
        AS SELECT map('k', array(named_struct('a', array(1)))) AS m"""
    )
    [file] = (inlet.home / "t").glob("*.parquet")
    column = pq.read_schema(file).field(0)
    element = column.type.item_field.type.value_field
    parts = [column, column.type.key_field, column.type.item_field, element, element.type[0]]
    ids = [int(part.metadata[b"PARQUET:field_id"]) for part in [*parts, element.type[0].type.value_field]]
    assert sorted(ids) == [1, 2, 3, 4, 5, 6]


def test_tags_and_branches(inlet):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{inlet.home}/lake.db", warehouse=f"file://{inlet.home}")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", pa.schema([("id", pa.int64())]), location=f"file://{inlet.home}/t")
    table.append(pa.table({"id": [1]}))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "audited").create_branch(first, "trial").commit()
    table.append(pa.table({"id": [2]}), branch="trial")
    table.append(pa.table({"id": [4]}))
    table.update_schema().rename_column("id", "key").commit()
    shutil.copy(table.metadata_location.removeprefix("file://"), inlet.home / "t/metadata/v1.metadata.json")
    (inlet.home / "t/metadata/version-hint.text").write_text("1")

    assert inlet.run(f"FROM {ICEBERG} VERSION AS OF 'audited'") == [{"id": 1}]
    assert inlet.rows(f"SELECT sum(key) FROM {ICEBERG} VERSION AS OF 'trial'") == [(3,)]
    assert inlet.rows(f"SELECT sum(key) FROM {ICEBERG} WITH (branch = 'main')") == [(5,)]
    assert "audited" in inlet.error(f"FROM {ICEBERG} VERSION AS OF 'audted'")
    inlet.run(f"RESTORE {ICEBERG} TO VERSION AS OF 'audited'")
    assert by_duckdb("iceberg", inlet.home / "t") == [(1,)]


def test_a_dropped_table_is_purged_after_seven_days(inlet):
    def create(name):
        [detail] = inlet.run(f"CREATE TABLE {name} AS SELECT 1; DESCRIBE DETAIL {name}")
        return Path(detail["location"].removeprefix("file:"))

    folders = {name: create(name) for name in ["old", "recent", "other"]}
    inlet.run("DROP TABLE old; DROP TABLE recent")
    with sqlite3.connect(inlet.home / "inlet-warehouse/catalog.sqlite") as catalog:
        for name, hours in [("old", 169), ("recent", 167)]:
            catalog.execute(
                "UPDATE dropped_tables SET dropped_at = dropped_at - ? WHERE name = ?", [hours * 3600 * 10**6, name]
            )
    [kept] = inlet.run("DROP TABLE other PURGE; SHOW TABLES DROPPED")
    assert [name for name, folder in folders.items() if folder.exists()] == [kept["tableName"]] == ["recent"]
    assert inlet.rows(f"UNDROP TABLE WITH ID '{kept['tableId']}'; FROM recent") == [(1,)]
