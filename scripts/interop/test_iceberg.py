"""PyIceberg reads our Iceberg tables, and we read its."""

import random
import signal
import time
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import LongType, StringType
from test_delta import VALUES
from test_faults import ROWS, deliver


class Lake:
    """A schema that the shell uses, and the way in which PyIceberg reaches its tables."""

    def __init__(self, inlet, rest):
        self.inlet, self.schema, self.rest = inlet, f"s{uuid.uuid4().hex}", rest and RestCatalog("r", **rest.properties)
        if rest:
            own = {"type": "rest", **rest.properties}
            inlet.settings |= {f"spark.sql.catalog.r.{key}": value for key, value in own.items()}
            inlet.settings["spark.sql.defaultCatalog"] = "r"
        inlet.run(f"CREATE SCHEMA {self.schema}")

    def sql(self, sql):
        return f"USE {self.schema}; {sql}"

    def rows(self, sql):
        return self.inlet.rows(self.sql(sql))

    def theirs(self, name="t"):
        if self.rest:
            return self.rest.load_table((self.schema, name))
        [(location,)] = self.rows(f"SELECT location FROM (DESCRIBE DETAIL {name})")
        return StaticTable.from_metadata(location)


@pytest.fixture(params=["embedded", "rest"])
def lake(request, inlet):
    return Lake(inlet, request.getfixturevalue("iceberg_rest") if request.param == "rest" else None)


def scan(table, **options):
    return sorted((tuple(row.values()) for row in table.scan(**options).to_arrow().to_pylist()), key=repr)


@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (c0, c1, c3, c4, c5, c6, c7, c8, c9)"])
def test_pyiceberg_reads_every_type(lake, partitions):
    columns = ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(VALUES))
    lake.rows(f"CREATE TABLE t USING iceberg {partitions} AS SELECT {columns}")
    assert scan(lake.theirs()) == [tuple(VALUES.values())]
    assert lake.rows(
        f"SELECT count(*) FROM (SELECT * EXCEPT (c11) FROM t INTERSECT SELECT * EXCEPT (c11) FROM (SELECT {columns}))"
    ) == [(1,)]


@pytest.mark.parametrize(
    ("partitions", "theirs", "ours", "files"),
    [
        ("bucket(8, id)", "id = 17", "id = 17", 1),
        ("bucket(8, name)", "name = 'é17'", "name = 'é17'", 1),
        ("bucket(8, price)", "price = 4.25", "price = 4.25", 1),
        ("bucket(8, day)", "day = '1969-12-17'", "day = '1969-12-17'", 1),
        ("truncate(10, id)", "id >= -13 and id < -10", "id >= -13 AND id < -10", 1),
        ("truncate(2, name)", "name = 'é17'", "name = 'é17'", 1),
        ("years(day)", "day < '1970-01-01'", "day < '1970-01-01'", 1),
        ("months(day)", "day >= '1970-01-01'", "day >= '1970-01-01'", 1),
        ("days(at)", "at < '1969-12-31T00:00:00+00:00'", "at < '1969-12-31'", 1),
        ("hours(at), truncate(100, id)", "at = '1970-01-01T17:30:00+00:00'", "at = '1970-01-01 17:30'", 1),
    ],
)
def test_pyiceberg_prunes_by_our_partitions(lake, partitions, theirs, ours, files):
    rows = """SELECT id, 'é' || id name, CAST(id / 4 AS DECIMAL(9, 2)) price, date_add('1969-11-30', int(id)) day,
              timestamp_seconds(id * 3600 + 1800) at FROM range(-40, 40)"""
    lake.rows(f"CREATE TABLE t USING iceberg PARTITIONED BY ({partitions}) AS {rows}")
    wanted, table = sorted(lake.rows(f"SELECT id FROM ({rows}) WHERE {ours}")), lake.theirs()
    assert wanted and sorted(scan(table, row_filter=theirs, selected_fields=("id",))) == wanted
    assert len(list(table.scan(row_filter=theirs).plan_files())) == files < len(list(table.scan().plan_files()))
    assert sorted(lake.rows(f"SELECT id FROM t WHERE {ours}")) == wanted


def test_an_overwrite_is_one_marked_snapshot_with_right_totals_and_bounds(lake):
    lake.rows(
        """CREATE TABLE t (id INT, part STRING) USING iceberg PARTITIONED BY (part);
        INSERT INTO t VALUES (1, 'old');
        SET spark.databricks.iceberg.commitInfo.userMetadata=overwrite-comment
        INSERT OVERWRITE t VALUES (1, 'a'), (2, 'a'), (3, 'b'), (4, NULL)"""
    )
    summary = lake.theirs().current_snapshot().summary
    assert (summary["operation"].value, summary["userMetadata"]) == ("overwrite", "overwrite-comment")
    lake.rows(
        """INSERT OVERWRITE t PARTITION (part = 'b') VALUES (30);
        INSERT INTO t REPLACE WHERE id < 2 VALUES (0, 'a');
        INSERT OVERWRITE t WITH (partitionOverwriteMode = dynamic) VALUES (40, NULL);
        INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 50 id, 'a' part, 'new' note"""
    )
    table = lake.theirs()
    assert scan(table) == [(0, "a", None), (2, "a", None), (30, "b", None), (40, None, None), (50, "a", "new")]
    files, summary = [task.file for task in table.scan().plan_files()], table.current_snapshot().summary
    totals = [int(summary[f"total-{what}"]) for what in ["records", "data-files", "files-size"]]
    assert totals == [5, len(files), sum(file.file_size_in_bytes for file in files)]
    assert len(list(table.scan(row_filter="id > 45").plan_files())) == 1
    lake.rows("CREATE OR REPLACE TABLE t USING iceberg AS SELECT 'anew' AS word")
    assert scan(lake.theirs()) == [("anew",)]


def test_manifests_are_merged(lake):
    lake.rows("CREATE TABLE t (n INT) USING iceberg;" + "".join(f"INSERT INTO t VALUES ({n});" for n in range(70)))
    table = lake.theirs()
    assert len(table.current_snapshot().manifests(table.io)) < 40
    assert sorted(scan(table)) == [(n,) for n in range(70)]


@pytest.mark.parametrize(
    ("properties", "files", "whole"),
    [
        ("", 106, 101),
        ("TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'false')", 106, 106),
        (
            "TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'true',"
            " 'write.metadata.previous-versions-max' = '3')",
            4,
            4,
        ),
    ],
)
def test_old_metadata_files_do_not_pile_up(inlet, properties, files, whole):
    lake = Lake(inlet, None)
    inserts = "".join(f"INSERT INTO t VALUES ({n});" for n in range(105))
    lake.rows(f"CREATE TABLE t (n INT) USING iceberg {properties}; {inserts}")
    table = lake.theirs()
    found = list(Path(table.location().removeprefix("file://")).glob("metadata/v*.metadata.json"))
    assert (len(found), sum("snapshots" in file.read_text() for file in found)) == (files, whole)
    assert len(scan(table)) == 105
    assert lake.rows("SELECT n FROM t VERSION AS OF 1") == [(0,)]
    for file in (file for file in found if "snapshots" not in file.read_text()):
        assert "ICEBERG_METADATA_SUPERSEDED" in inlet.error(f"SELECT * FROM iceberg.`{file}`")


@pytest.mark.parametrize("version", [1, 2])
def test_we_read_what_pyiceberg_evolved_and_overwrote(lake, version):
    catalog = lake.rest or SqlCatalog("own", uri="sqlite://", warehouse=f"file://{lake.inlet.home}/theirs")
    catalog.create_namespace_if_not_exists(lake.schema)
    at = [datetime(2026, 1, day, 12, tzinfo=UTC) for day in (1, 2, 3)]
    rows = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int32()),
            "at": at,
            "old": list("abc"),
            "s": [{"x": Decimal("1.5"), "y": date(2026, 1, 1)}] * 3,
        }
    )
    table = catalog.create_table((lake.schema, "t"), rows.schema, properties={"format-version": str(version)})
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.update_column("id", LongType()).delete_column("old").rename_column("s.x", "z").add_column(
            "old", StringType()
        )
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform()).add_field("id", BucketTransform(4))
    row = {"id": 20, "at": at[1], "s": {"z": Decimal("2.5"), "y": None}, "old": "new"}
    table.overwrite(pa.Table.from_pylist([row], table.schema().as_arrow()), overwrite_filter="id = 2")
    name = "t" if lake.rest else f"iceberg.`{table.metadata_location}`"
    assert lake.rows(f"SELECT id, day(at), old, string(s.z) FROM {name} ORDER BY id") == [
        (1, 1, None, "1.5"),
        (3, 3, None, "1.5"),
        (20, 2, "new", "2.5"),
    ]
    assert lake.rows(f"SELECT id FROM {name} WHERE at = '2026-01-02 12:00' AND id = 20") == [(20,)]
    assert lake.rows(f"SELECT old FROM {name} VERSION AS OF {first} ORDER BY id") == [("a",), ("b",), ("c",)]


def test_a_table_in_a_rest_catalog_gets_only_basic_encodings(lake):
    lake.rows("CREATE TABLE t USING iceberg AS SELECT id FROM range(5000)")
    table = lake.theirs()
    with table.io.new_input(next(iter(table.scan().plan_files())).file.file_path).open() as file:
        encodings = pq.read_metadata(file).row_group(0).column(0).encodings
    assert ("DELTA_BINARY_PACKED" in encodings) == (not lake.rest)


def test_the_ledger_survives_expiry_and_notices_a_rollback(inlet, iceberg_rest):
    lake, copy = Lake(inlet, iceberg_rest), "COPY INTO t BY POSITION FROM 'in' FILEFORMAT = CSV"
    deliver(inlet, [0])
    lake.rows(f"CREATE TABLE t (n BIGINT); {copy}")
    lake.theirs().append(pa.table({"n": [-1]}))
    lake.theirs().maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    [before] = lake.theirs().snapshots()
    deliver(inlet, [1])
    assert lake.rows(copy) == [(ROWS, ROWS, 0, 1, 1, 0)]
    lake.theirs().manage_snapshots().rollback_to_snapshot(before.snapshot_id).commit()
    assert "adopt" in inlet.error(lake.sql(copy))
    assert lake.rows("SELECT count(*) FROM t") == [(ROWS + 1,)]


def test_racing_loaders_that_get_killed_leave_every_row_once(lake):
    chance, killed, copy = random.Random(1), 0, lake.sql("COPY INTO t BY POSITION FROM 'in' FILEFORMAT = CSV")
    lake.rows("CREATE TABLE t (n BIGINT) USING iceberg")
    deliver(lake.inlet, [0])
    started = time.monotonic()
    lake.inlet.run(copy)
    span = 4 * (time.monotonic() - started)
    for turn in range(20):
        loaders = []
        for n in range(4):
            deliver(lake.inlet, [1 + turn * 4 + n])
            loaders.append(lake.inlet.start(copy))
        for victim in chance.sample(loaders, 3):
            time.sleep(chance.uniform(0, span / 4))
            victim.kill()
        for loader in loaders:
            _, messages = loader.communicate()
            assert loader.returncode in (0, -signal.SIGKILL), messages
            killed += loader.returncode != 0
    lake.inlet.run(copy)
    assert killed > 5 and sorted(scan(lake.theirs())) == [(n,) for n in range(81 * ROWS)]
