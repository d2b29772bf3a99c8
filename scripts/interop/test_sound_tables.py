"""What we do to a table leaves it sound for other engines, and for their upkeep."""

import json
import os
import time
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.table.snapshots import ancestors_of
from pyiceberg.transforms import IdentityTransform
from test_delta import query

DELTA, ICEBERG = "delta.`./t`", "iceberg.`./t`"
AT_ONCE = "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM iceberg.`./t` RETAIN 0 HOURS"
SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), ("name", pa.string())])
LOAD = f"COPY INTO {DELTA} FROM 'in.json' FILEFORMAT = JSON"


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * 86_400,) * 2)


def commits(inlet):
    return sorted((inlet.home / "t/_delta_log").glob("0*.json"))


def last_actions(inlet, kind):
    return [action[kind] for action in map(json.loads, commits(inlet)[-1].open()) if kind in action]


def edit_first_commit(inlet, edit):
    actions = [json.loads(line) for line in commits(inlet)[0].open()]
    edit({kind: body for action in actions for kind, body in action.items()})
    commits(inlet)[0].write_text("".join(json.dumps(action) + "\n" for action in actions))


def iceberg(inlet):
    return StaticTable.from_metadata(str(inlet.home / "t"))


@pytest.fixture
def theirs(inlet):
    """A table that PyIceberg writes until `hand_over`."""
    catalog = SqlCatalog("c", uri=f"sqlite:///{inlet.home}/c.db")
    catalog.create_namespace("n")
    return catalog.create_table("n.t", SCHEMA, location=f"file://{inlet.home}/t")


def append(table, number):
    table.append(pa.Table.from_pylist([{"id": number, "name": "a"}], table.schema().as_arrow()))
    return table.current_snapshot().snapshot_id


def hand_over(inlet, table):
    (inlet.home / "t/metadata/v1.metadata.json").write_text(table.metadata.model_dump_json())
    (inlet.home / "t/metadata/version-hint.text").write_text("1")


def test_no_reader_skips_a_nan(inlet):
    values = "VALUES (1D), (double('NaN')), (2D) t(x)"
    inlet.run(f"CREATE TABLE {DELTA} AS SELECT x, named_struct('x', x) AS s FROM {values}")
    [file] = (inlet.home / "t").glob("*.parquet")
    for column in ("x", "s.x"):
        assert duckdb.sql(f"SELECT count(*) FROM '{file}' WHERE {column} > 100").fetchall() == [(1,)]
    assert len(query(DeltaTable(inlet.home / "t"), "SELECT x FROM t WHERE x > 100")) == 1
    assert pq.read_metadata(file).metadata[b"org.apache.spark.version"] >= b"3.1"


def test_struct_fields_have_statistics(inlet):
    inlet.run(f"CREATE TABLE {DELTA} AS SELECT if(id = 0, NULL, named_struct('a', id)) AS s FROM range(3)")
    stats = json.loads(last_actions(inlet, "add")[0]["stats"])
    assert [stats[key] for key in ("minValues", "maxValues", "nullCount")] == [{"s": {"a": n}} for n in (1, 2, 1)]


@pytest.mark.parametrize("statement", [f"VACUUM {DELTA}", f"INSERT INTO {DELTA} VALUES (0)"])
def test_the_log_is_cleaned_and_the_ledger_stays(inlet, statement):
    (inlet.home / "in.json").write_text('{"n": 1}')
    inlet.run(f"CREATE TABLE {DELTA} (n INT) TBLPROPERTIES (delta.checkpointInterval = 2); {LOAD}")
    inlet.run(f"INSERT INTO {DELTA} VALUES (2); INSERT INTO {DELTA} VALUES (3)")
    age(inlet.home / "t", 29)
    inlet.run(f"{statement}; {statement}")
    assert commits(inlet)[0].name.endswith("00.json")
    age(inlet.home / "t", 32)
    inlet.run(f"{statement}; {statement}")
    assert int(commits(inlet)[0].stem) >= 4
    assert inlet.run(LOAD)[0]["num_already_loaded_files"] == 1
    assert query(DeltaTable(inlet.home / "t"), "SELECT sum(n) AS n FROM t") == [{"n": 6}]


def test_a_cleaned_log_still_tells_of_another_engines_restore(inlet):
    (inlet.home / "in.json").write_text('{"n": 1}')
    inlet.run(f"CREATE TABLE {DELTA} (n INT); {LOAD}")
    DeltaTable(inlet.home / "t").restore(0)
    inlet.run(f"INSERT INTO {DELTA} VALUES (2)")
    age(inlet.home / "t", 32)
    inlet.run(f"VACUUM {DELTA}")
    assert int(commits(inlet)[0].stem) == 3
    assert "another engine ran RESTORE in version 2" in inlet.error(LOAD)


def test_vacuum_spares_what_is_not_garbage(inlet):
    retention = "delta.deletedFileRetentionDuration = '60 days', delta.checkpointInterval = 1"
    inlet.run(f"CREATE TABLE {DELTA} TBLPROPERTIES ({retention}) AS SELECT 1 AS n; DELETE FROM {DELTA}")
    inlet.run(f"INSERT INTO {DELTA} VALUES (2); CREATE EXTERNAL VOLUME v LOCATION 't/landing'")
    for name in ("metadata/manifest.avro", "landing/new.parquet", "stray/part.parquet"):
        (inlet.home / "t" / name).parent.mkdir(exist_ok=True)
        (inlet.home / "t" / name).touch()
    # Only the checkpoint now knows when the first file was removed.
    for commit in commits(inlet)[:2]:
        commit.unlink()
    age(inlet.home / "t", 90)
    assert [path.rpartition("/t/")[2] for (path,) in inlet.rows(f"VACUUM {DELTA} DRY RUN")] == ["stray/part.parquet"]


def test_files_keep_and_get_their_clustering_provider(inlet):
    inlet.run(f"CREATE TABLE {DELTA} CLUSTER BY (n) AS SELECT 1 AS n")
    edit_first_commit(inlet, lambda first: first["add"].update(clusteringProvider="liquid", tags={"cube": "7"}))
    inlet.run(f"INSERT INTO {DELTA} VALUES (2); OPTIMIZE {DELTA} FULL")
    assert len(last_actions(inlet, "remove")) == 1
    assert [file["clusteringProvider"] for file in last_actions(inlet, "add")] == ["inlet"]
    inlet.run(f"TRUNCATE TABLE {DELTA}; RESTORE {DELTA} TO VERSION AS OF 0")
    assert [(file["clusteringProvider"], file["tags"]) for file in last_actions(inlet, "add")] == [
        ("liquid", {"cube": "7"})
    ]


def test_a_collation_is_refused(inlet):
    def collate(first):
        schema = json.loads(first["metaData"]["schemaString"])
        schema["fields"][0]["metadata"]["__COLLATIONS"] = {"name": "spark.UTF8_LCASE"}
        first["metaData"]["schemaString"] = json.dumps(schema)
        first["protocol"].update(minWriterVersion=7, writerFeatures=["collations", "domainMetadata"])

    inlet.run(f"CREATE TABLE {DELTA} AS SELECT 'ABC' AS name")
    edit_first_commit(inlet, collate)
    assert "spark.UTF8_LCASE" in inlet.error(f"SELECT * FROM {DELTA} WHERE name = 'abc'")


def test_uniform_keeps_to_what_iceberg_has(inlet):
    properties = "delta.columnMapping.mode = 'name', delta.enableTypeWidening = true"
    inlet.run(f"CREATE TABLE {DELTA} (n INT) TBLPROPERTIES ({properties})")
    edit_first_commit(
        inlet, lambda first: first["metaData"]["configuration"].update({"delta.enableIcebergCompatV2": "true"})
    )
    for change in ("SET TBLPROPERTIES (delta.enableDeletionVectors = true)", "ALTER COLUMN n TYPE DOUBLE"):
        assert "DELTA_ICEBERG_COMPAT_VIOLATION" in inlet.error(f"ALTER TABLE {DELTA} {change}")
    inlet.run(f"ALTER TABLE {DELTA} ALTER COLUMN n TYPE BIGINT")


def test_no_ancestor_of_a_restore_has_deleted_its_files(inlet):
    inlet.run(f"CREATE TABLE {ICEBERG} AS SELECT 1 AS n; DELETE FROM {ICEBERG}; RESTORE {ICEBERG} TO VERSION AS OF 0")
    table = iceberg(inlet)
    assert table.scan().to_arrow().to_pylist() == [{"n": 1}]
    ancestors = ancestors_of(table.current_snapshot(), table.metadata)
    assert [manifest.deleted_files_count for one in ancestors for manifest in one.manifests(table.io)] == [0, 0]
    assert inlet.rows(f"SELECT version FROM (DESCRIBE HISTORY {ICEBERG})") == [(2,), (1,), (0,)]


def test_expiry_keeps_enough_snapshots_and_leaves_no_gap(inlet, theirs):
    ids = [append(theirs, number) for number in range(5)]
    theirs.manage_snapshots().create_tag(ids[0], "first").commit()
    theirs.transaction().set_properties({"history.expire.min-snapshots-to-keep": "2"}).commit_transaction()
    hand_over(inlet, theirs)
    inlet.run(AT_ONCE)
    table = iceberg(inlet)
    assert [number for number in ids if table.snapshot_by_id(number)] == [ids[0], *ids[3:]]
    assert table.metadata.snapshot_log[0].snapshot_id == ids[3]
    assert "gc.enabled" in inlet.error(f"ALTER TABLE {ICEBERG} SET TBLPROPERTIES (gc.enabled = 'False'); {AT_ONCE}")


def test_a_time_means_the_snapshot_that_was_current(inlet, theirs):
    first, _ = append(theirs, 1), append(theirs, 2)
    then = datetime.fromtimestamp(theirs.metadata.snapshot_log[-1].timestamp_ms / 1000 + 0.001, UTC)
    time.sleep(0.01)
    theirs.manage_snapshots().rollback_to_snapshot(first).commit()
    hand_over(inlet, theirs)
    assert inlet.rows(f"SELECT sum(id) FROM {ICEBERG} TIMESTAMP AS OF '{then.isoformat()}'") == [(3,)]


def test_a_dropped_column_leaves_nothing_behind(inlet, theirs):
    pq.write_table(pa.Table.from_pylist([{"id": 1, "name": "old"}], SCHEMA), inlet.home / "t/old.parquet")
    theirs.add_files([f"file://{inlet.home}/t/old.parquet"])
    theirs.update_sort_order().asc("name", IdentityTransform()).commit()
    with theirs.update_schema() as update:
        update.set_identifier_fields("id")
    hand_over(inlet, theirs)
    inlet.run(f"ALTER TABLE {ICEBERG} DROP COLUMN name; ALTER TABLE {ICEBERG} ADD COLUMN name STRING")
    assert inlet.rows(f"SELECT * FROM {ICEBERG}") == [(1, None)]
    assert iceberg(inlet).sort_order().is_unsorted
    assert "identifies" in inlet.error(f"ALTER TABLE {ICEBERG} ALTER COLUMN id DROP NOT NULL")


def test_partitions_and_bounds_are_as_iceberg_wants_them(inlet):
    wide = Decimal("-12345678901234567890.123456789012345678")
    metrics = "'write.metadata.metrics.default' = 'none', 'write.metadata.metrics.column.name' = 'truncate(2)'"
    inlet.run(
        f"""CREATE TABLE {ICEBERG} PARTITIONED BY (d, days(at)) TBLPROPERTIES ({metrics})
        AS SELECT 'abcd' AS name, {wide} AS d, TIMESTAMP '1970-01-03' AS at, 1 AS at_day"""
    )
    table = iceberg(inlet)
    [task] = table.scan().plan_files()
    assert (task.file.partition[0], task.file.partition[1]) == (wide, 2)
    assert (dict(task.file.lower_bounds), dict(task.file.upper_bounds)) == ({1: b"ab"}, {1: b"ac"})
    assert "at_day" not in [field.name for field in table.spec().fields]
    assert inlet.rows(f"SELECT name FROM {ICEBERG} WHERE d = {wide}") == [("abcd",)]


def test_a_load_of_nothing_new_mends_a_stale_version_hint(inlet):
    (inlet.home / "a.csv").write_text("1\n")
    copy = f"COPY INTO {ICEBERG} BY POSITION FROM 'a.csv' FILEFORMAT = CSV"
    inlet.run(f"CREATE TABLE {ICEBERG} (n INT); {copy}")
    hint = inlet.home / "t/metadata/version-hint.text"
    hint.write_text("1")
    inlet.run(copy)
    assert hint.read_text() == "2"


def test_vacuum_leaves_no_gap_after_a_stale_version_hint(inlet):
    inlet.run(f"CREATE TABLE {ICEBERG} (n INT); " + f"INSERT INTO {ICEBERG} VALUES (1); " * 4)
    metadata = inlet.home / "t/metadata"
    (metadata / "version-hint.text").write_text("2")
    month_ago = time.time() - 30 * 86400
    for file in metadata.iterdir():
        os.utime(file, (month_ago, month_ago))
    inlet.run(f"VACUUM {ICEBERG}")
    # The last two record the start and end of the VACUUM.
    assert sorted(int(file.name[1]) for file in metadata.glob("*.metadata.json")) == [2, 3, 4, 5, 6, 7]
    assert inlet.rows(f"SELECT count(*) FROM {ICEBERG}") == [(4,)]
