"""Other engines read what DataFrames write."""

import json
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from test_delta import query
from test_unity import duck

USER_METADATA = "spark.databricks.delta.commitInfo.userMetadata"
tables = pytest.mark.parametrize("kind", ["delta", "iceberg"])


def frame(spark, *rows):
    return spark.createDataFrame(list(rows), "id INT, part STRING")


def location(spark, table="t"):
    return spark.sql(f"DESCRIBE DETAIL {table}").first()["location"]


def read(kind, place):
    """The sorted rows, and the number of commits."""
    if kind == "delta":
        table = DeltaTable(place)
        rows, commits = query(table), table.version() + 1
    else:
        table = StaticTable.from_metadata(place)
        rows, commits = table.scan().to_arrow().to_pylist(), len(table.snapshots())
    return sorted(tuple(row.values()) for row in rows), commits


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@tables
@pytest.mark.parametrize("method", ["saveAsTable", "save"])
def test_each_mode_of_saving_commits_once_or_not_at_all(spark, tmp_path, kind, method):
    def save(mode, row):
        target = "t" if method == "saveAsTable" else str(tmp_path / "t")
        getattr(frame(spark, row).write.format(kind).mode(mode), method)(target)
        return read(kind, location(spark) if method == "saveAsTable" else target)

    assert save("error", (1, "a")) == ([(1, "a")], 1)
    with pytest.raises(AnalysisException, match="EXISTS"):
        save("error", (2, "a"))
    assert save("ignore", (3, "a")) == ([(1, "a")], 1)
    assert save("append", (4, "a")) == ([(1, "a"), (4, "a")], 2)
    assert save("overwrite", (5, "a")) == ([(5, "a")], 3)


@tables
def test_insert_into_goes_by_position_and_save_as_table_by_name(spark, kind):
    spark.createDataFrame([(1, 2)], "a INT, b INT").write.format(kind).mode("append").saveAsTable("t")
    swapped = spark.createDataFrame([(3, 4)], "b INT, a INT")
    swapped.write.insertInto("t")
    swapped.write.format(kind).mode("append").saveAsTable("t")
    assert read(kind, location(spark)) == ([(1, 2), (3, 4), (4, 3)], 3)
    swapped.write.insertInto("t", overwrite=True)
    assert read(kind, location(spark)) == ([(3, 4)], 4)


@tables
def test_write_to_changes_only_the_rows_that_its_mode_names(spark, kind):
    def to(*rows):
        return frame(spark, *rows).writeTo("t")

    for needs_a_table in [to((0, "a")).append, to((0, "a")).using(kind).replace]:
        with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
            needs_a_table()
    to((1, "a"), (2, "b")).using(kind).partitionedBy("part").create()
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_ALREADY_EXISTS"):
        to((0, "a")).using(kind).create()
    to((3, "c")).append()
    assert read(kind, location(spark)) == ([(1, "a"), (2, "b"), (3, "c")], 2)
    to((4, "a")).overwritePartitions()
    assert read(kind, location(spark)) == ([(2, "b"), (3, "c"), (4, "a")], 3)
    to((5, "b")).overwrite(F.col("part") >= "b")
    assert read(kind, location(spark)) == ([(4, "a"), (5, "b")], 4)
    to((6, "d")).using(kind).replace()
    assert read(kind, location(spark))[0] == [(6, "d")]
    spark.range(1).writeTo("t").using(kind).createOrReplace()
    assert read(kind, location(spark))[0] == [(0,)]


@tables
def test_merge_into_applies_each_clause_in_one_commit(spark, kind):
    frame(spark, (1, "old"), (2, "old"), (3, "old"), (4, "old")).write.format(kind).saveAsTable("t")
    merge = frame(spark, (1, "new"), (2, "gone"), (5, "new")).alias("s").mergeInto("t", F.expr("t.id = s.id"))
    merge = merge.whenMatched(F.col("s.part") == "gone").delete()
    merge = merge.whenMatched().update({"part": F.concat("t.part", "s.part")})
    merge.whenNotMatched().insertAll().whenNotMatchedBySource(F.col("t.id") == 4).delete().merge()
    assert read(kind, location(spark)) == ([(1, "oldnew"), (3, "old"), (5, "new")], 2)


def test_user_metadata_comes_from_the_option_or_else_the_setting(spark):
    spark.range(1).write.option("userMetadata", "option").saveAsTable("t")
    spark.conf.set(USER_METADATA, "setting")
    spark.range(1).write.mode("append").saveAsTable("t")
    spark.range(1).writeTo("t").option("userMetadata", "both").append()
    spark.conf.unset(USER_METADATA)
    spark.range(1).write.insertInto("t")
    history = sorted(DeltaTable(location(spark)).history(), key=lambda commit: commit["version"])
    assert [commit.get("userMetadata") for commit in history] == ["option", "setting", "both", None]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_plain_files_are_laid_out_by_partition_in_each_mode(spark, tmp_path, kind):
    def save(mode, *rows):
        writer = spark.createDataFrame(list(rows), "id INT, text STRING, part STRING").write.partitionBy("part")
        writer.options(**{"header": True} if kind == "csv" else {}).save(str(tmp_path / "out"), kind, mode)
        found = f"read_{kind}('{tmp_path}/out/*/*.{kind}', hive_partitioning = true)"
        return duckdb.sql(f"SELECT id, text, part FROM {found} ORDER BY id").fetchall()

    first, more = [(1, "é, and\nmore", "a"), (2, None, "b/c=d"), (2**31 - 1, "x", "a")], (0, "y", "a")
    assert save("error", *first) == first
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_SUCCESS", "part=a", "part=b%2Fc%3Dd"]
    with pytest.raises(AnalysisException, match="PATH_ALREADY_EXISTS"):
        save("error", more)
    assert save("ignore", more) == first
    assert save("append", more) == [more, *first]
    assert save("overwrite", more) == [more]


def test_plain_files_in_a_bucket_are_replaced_and_leave_nothing_else(minio, bucket, spark):
    frame(spark, (1, "a"), (2, "b")).write.partitionBy("part").parquet(f"s3://{bucket}/out")
    frame(spark, (3, "b"), (4, "c")).write.partitionBy("part").parquet(f"s3://{bucket}/out", mode="overwrite")
    marker, *keys = [item["Key"] for item in minio.client.list_objects_v2(Bucket=bucket)["Contents"]]
    assert marker == "out/_SUCCESS"
    bodies = [pa.BufferReader(minio.client.get_object(Bucket=bucket, Key=key)["Body"].read()) for key in keys]
    found = [(key.rpartition("/")[0], pq.read_table(body).to_pylist()) for key, body in zip(keys, bodies, strict=True)]
    assert found == [("out/part=b", [{"id": 3}]), ("out/part=c", [{"id": 4}])]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_write_that_fails_midway_leaves_the_folder_as_it_was(spark, tmp_path, kind):
    failing = spark.range(200_000).selectExpr("id % 2 AS part", "1 / (199999 - id) AS n").write.partitionBy("part")
    spark.range(3).write.save(str(tmp_path / "old"), kind)
    before = files(tmp_path / "old")
    for folder, mode in [("new", "error"), ("old", "append"), ("old", "overwrite")]:
        with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
            failing.save(str(tmp_path / folder), kind, mode)
        assert files(tmp_path / "new") == {} and files(tmp_path / "old") == before


def test_an_overwrite_spares_the_folder_that_it_reads(spark, tmp_path):
    spark.range(3).write.parquet(str(out := tmp_path / "out"))
    before = files(out)
    with pytest.raises(AnalysisException, match="UNSUPPORTED_OVERWRITE.PATH.*read from"):
        spark.read.parquet(str(out)).where("id > 0").write.parquet(str(out), mode="overwrite")
    assert files(out) == before


@tables
def test_plain_files_never_overwrite_a_table_or_a_part_of_one(spark, tmp_path, kind):
    frame(spark, (1, "a")).write.partitionBy("part").save(str(table := tmp_path / "lake/t"), kind)
    before = files(table)
    for folder in [table, table.parent, next(table.rglob("*.parquet")).parent]:
        with pytest.raises(AnalysisException, match="holds a table, or is part of one"):
            spark.range(1).write.parquet(str(folder), mode="overwrite")
    assert files(table) == before


def test_a_session_loads_files_into_the_unity_catalog_that_it_sets_up(spark, unity, tmp_path):
    name = f"c{uuid.uuid4().hex}"
    spark.conf.set("spark.sql.catalog.c", "io.unitycatalog.spark.UCSingleCatalog")
    for key, value in {"uri": unity.endpoint, "token": "unchecked", "warehouse": name}.items():
        spark.conf.set(f"spark.sql.catalog.c.{key}", value)
    spark.sql("CREATE CATALOG c")
    spark.sql("CREATE SCHEMA c.s")
    (tmp_path / "a.json").write_text('{"id": 1}')
    loaded = spark.read.json(str(tmp_path / "a.json")).select("id", "_metadata.file_name")
    loaded.write.saveAsTable("c.s.t")
    loaded.write.mode("append").option("userMetadata", "again").saveAsTable("c.s.t")
    rows = [(1, "a.json")] * 2
    assert [tuple(row) for row in spark.table("c.s.t").collect()] == rows
    assert duck(unity, name, "SELECT * FROM c.s.t") == rows
    table = Path(unity.call(f"tables/{name}.s.t")["storage_location"].removeprefix("file://"))
    actions = [json.loads(line) for log in table.glob("_delta_log/**/*.json") for line in log.read_text().splitlines()]
    assert {action["commitInfo"].get("userMetadata") for action in actions if "commitInfo" in action} == {None, "again"}


@tables
@pytest.mark.parametrize(
    ("own", "given"),
    [
        ("1", "1.9D"),
        ("1.25", "1.2567"),
        ("1.5", "'1.26'"),
        ("0.5D", "9007199254740993"),
        ("DATE '2024-01-01'", "TIMESTAMP '2024-01-01 10:11:12'"),
        ("array(named_struct('a', 1))", "array(named_struct('A', 1.5))"),
    ],
)
def test_saving_never_rounds_a_value(spark, kind, own, given):
    spark.sql(f"SELECT {own} AS v").write.format(kind).saveAsTable("t")
    before = read(kind, location(spark))

    with pytest.raises(AnalysisException, match="DELTA_FAILED_TO_MERGE_FIELDS.*`v`"):
        spark.sql(f"SELECT {given} AS v").write.mode("append").saveAsTable("t")
    assert read(kind, location(spark)) == before


def test_delta_options_are_the_properties_of_a_new_table(spark):
    frame(spark, (1, "a")).write.option("delta.appendOnly", "true").saveAsTable("t")
    assert DeltaTable(location(spark)).metadata().configuration["delta.appendOnly"] == "true"


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_text_is_compressed_with_gzip(spark, tmp_path, kind):
    spark.range(50_000).write.format(kind).option("compression", "gzip").save(str(tmp_path / "out"))
    totals = duckdb.sql(f"SELECT count(*), sum(#1) FROM read_{kind}('{tmp_path}/out/*.{kind}.gz')").fetchone()
    assert totals == (50_000, sum(range(50_000)))


def test_a_table_of_plain_files_takes_appends(spark, tmp_path):
    for row in [(1, "a"), (2, "b")]:
        frame(spark, row).write.format("parquet").option("path", f"{tmp_path}/plain").mode("append").saveAsTable("t")
    assert sorted(pq.read_table(tmp_path / "plain")["id"].to_pylist()) == [1, 2]
    spark.table("t").createGlobalTempView("shared")
    assert spark.table("global_temp.shared").count() == 2
    assert spark.catalog.dropGlobalTempView("shared")
    assert not spark.catalog.tableExists("global_temp.shared")


def test_rows_are_grouped_by_a_window_of_time(spark):
    events = spark.range(5).select(F.timestamp_seconds(F.col("id") * 200).alias("at"))
    counts = events.groupBy(F.window("at", "10 minutes")).count()
    assert counts.columns == ["window", "count"]
    assert sorted(map(tuple, counts.select(F.unix_seconds("window.start"), "count").collect())) == [(0, 3), (600, 2)]
