"""A program's own functions, which the server runs, and `DeltaTable`."""

import datetime as dt
import os
import threading
import time
import uuid
from collections.abc import Iterator
from decimal import Decimal

import pandas as pd
import pytest
from delta.tables import DeltaTable
from pyspark.errors import PySparkException, PythonException, StreamingQueryException
from pyspark.sql import Row, Window
from pyspark.sql import functions as F
from test_connect_streams import deliver, source, writer
from test_connect_writes import location, read

VALUES = {
    "bigint": 2**62 + 1,
    "decimal(20,2)": Decimal("1.50"),
    "string": "å",
    "binary": b"\0",
    "date": dt.date(1, 1, 1),
    "timestamp": dt.datetime(2024, 3, 31, 2, 30),
    "array<int>": [1, None],
    "map<string,int>": {"a": 1},
    "struct<a:int,b:array<date>>": Row(a=1, b=[dt.date(2024, 1, 1)]),
}


def rows(frame):
    return sorted(map(tuple, frame.collect()), key=repr)


def test_each_type_comes_back_from_a_udf_as_it_went_in(spark):
    for name, value in VALUES.items():
        frame = spark.createDataFrame([(value,), (None,)], f"x {name}")
        assert rows(frame.select(F.udf(lambda x: x, name)("x"))) == rows(frame), name


def test_a_udf_is_called_for_each_row_and_takes_keywords(spark):
    assert spark.range(5).select(F.udf(lambda: uuid.uuid4().hex)()).distinct().count() == 5
    spark.udf.register("upper", lambda text, times=1: text * times)
    assert rows(spark.sql("SELECT upper('a'), upper('b', times => 2)")) == [("a", "bb")]
    half = F.udf(lambda n: n // 2, "long")
    assert rows(spark.range(4).groupBy(half("id")).count()) == [(0, 2), (1, 2)]


@pytest.mark.parametrize(
    "value,name",
    [(1.5, "int"), ([1.5], "array<long>"), ((1.5,), "struct<a:int>"), ({"a": 1.5}, "map<string,int>"), (5, "date")],
)
def test_a_result_that_does_not_fit_is_an_error(spark, value, name):
    with pytest.raises(PythonException, match="1.5|number for a date"):
        spark.range(1).select(F.udf(lambda n: value, name)("id")).collect()


def test_a_result_that_fits_is_rounded_as_a_cast_rounds(spark):
    calls = F.udf(lambda: Decimal("1.225"), "decimal(5,2)", useArrow=False), F.udf(lambda: 2.0, "int")
    assert rows(spark.range(1).select(*[call() for call in calls])) == [(Decimal("1.23"), 2)]


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_pandas_has_the_times_of_the_sessions_zone(spark, zone):
    @F.pandas_udf("timestamp")
    def latest(times: pd.Series) -> pd.Timestamp:
        return times.max()

    spark.conf.set("spark.sql.session.timeZone", zone)
    frame = spark.sql("SELECT TIMESTAMP'2024-06-01 12:00:00' AS t")
    nested = frame.select(F.array("t").alias("a"))
    assert rows(frame.select(F.pandas_udf(lambda times: times.dt.hour, "int")("t"))) == [(12,)]
    for same in [
        frame.mapInPandas(lambda parts: parts, frame.schema),
        frame.agg(latest("t").alias("t")),
        nested.mapInPandas(lambda parts: parts, nested.schema).select(F.col("a")[0].alias("t")),
    ]:
        assert rows(same.select(F.col("t").cast("string"))) == [("2024-06-01 12:00:00",)]


def test_pandas_functions_of_batches_groups_and_windows(spark):
    @F.pandas_udf("long")
    def doubled(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (batch * 2 for batch in batches)

    @F.pandas_udf("double")
    def middle(values: pd.Series) -> float:
        return values.median()

    frame = spark.createDataFrame([("a", 1), ("a", 4), (None, 7)], "k STRING, n BIGINT")
    assert rows(frame.select(doubled("n"))) == [(14,), (2,), (8,)]
    assert rows(frame.groupBy("k").agg(middle("n"))) == [("a", 2.5), (None, 7.0)]
    assert rows(frame.select(middle("n").over(Window.partitionBy("k")))) == [(2.5,), (2.5,), (7.0,)]
    large = frame.mapInPandas(lambda batches: (batch[batch.n > 1] for batch in batches), frame.schema)
    assert rows(large) == [("a", 4), (None, 7)]

    def sizes(key, left, right):
        return pd.DataFrame({"right": [len(right)], "left": [len(left)], "k": [key[0]]})

    both = frame.groupBy("k").cogroup(large.where("n = 7").groupBy("k"))
    assert rows(both.applyInPandas(sizes, "k STRING, left INT, right INT")) == [("a", 2, 0), (None, 1, 1)]


def test_a_worker_that_dies_commits_nothing(spark):
    spark.range(1).write.saveAsTable("t")
    dying = F.udf(lambda n: n if n < 20_000 else os._exit(3), "long")
    with pytest.raises(PySparkException, match="PYTHON_WORKER_DIED"):
        spark.range(30_000).select(dying("id").alias("id")).write.mode("append").saveAsTable("t")
    assert read("delta", location(spark))[0] == [(0,)]
    assert rows(spark.range(1).select(dying("id"))) == [(0,)]


def test_a_udf_that_hangs_can_be_interrupted(spark, tmp_path):
    def hang(_):
        (tmp_path / "started").touch()
        time.sleep(600)

    def interrupt():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        spark.interruptAll()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(PySparkException, match="CANCEL"):
        spark.range(1).select(F.udf(hang)("id")).collect()


def test_a_batch_that_failed_comes_again_with_the_same_rows_and_id(spark, tmp_path):
    def record(batch, number):
        with (tmp_path / "calls").open("a") as calls:
            print(number, sorted(row.id for row in batch.collect()), file=calls)
        assert not (tmp_path / "outage").exists(), "the target is down"

    def run():
        writer(source(spark, tmp_path), tmp_path).foreachBatch(record).trigger(once=True).start().awaitTermination()

    deliver(tmp_path, 1)
    run()
    deliver(tmp_path, 2, 3)
    (tmp_path / "outage").touch()
    with pytest.raises(StreamingQueryException, match="the target is down"):
        run()
    (tmp_path / "outage").unlink()
    (tmp_path / "in/2.json").unlink()
    deliver(tmp_path, 4)
    run()
    run()
    assert (tmp_path / "calls").read_text().splitlines() == ["0 [1]", "1 [2, 3]", "1 [2, 3]", "2 [4]"]
    assert list((tmp_path / "checkpoint/batches").glob("*.parquet")) == []


def test_a_stream_into_memory_is_a_view(spark, tmp_path):
    deliver(tmp_path, 1, 2)
    query = source(spark, tmp_path).writeStream.format("memory").queryName("seen").start()
    query.processAllAvailable()
    deliver(tmp_path, 3)
    query.processAllAvailable()
    assert rows(spark.table("seen")) == [(1,), (2,), (3,)]


def test_delta_table_changes_and_describes_a_table(spark, tmp_path):
    builder = DeltaTable.create(spark).tableName("t").addColumn("id", "INT").addColumn("n", "INT")
    table = builder.addColumn("twice", "INT", generatedAlwaysAs="n * 2").execute()
    new = spark.createDataFrame([(1, 1), (2, 2), (3, 3)], "id INT, n INT")
    merge = table.merge(new, table.toDF()["id"] == new["id"])
    assert merge.whenNotMatchedInsert(values={"id": new["id"], "n": new["n"]}).execute().first().num_inserted_rows == 3
    table.update("id = 1", {"n": F.col("n") + 9})
    table.delete(F.col("id") == 2)
    assert read("delta", location(spark))[0] == [(1, 10, 20), (3, 3, 6)]
    table.optimize().executeZOrderBy("id")
    table.vacuum()
    assert table.detail().first().numFiles == 1
    assert rows(table.clone("copy").toDF()) == rows(table.toDF())
    table.restoreToVersion(1)
    assert (table.history(1).first().operation, table.toDF().count()) == ("RESTORE", 3)

    path = str(tmp_path / "plain")
    new.write.parquet(path)
    assert not DeltaTable.isDeltaTable(spark, path)
    assert DeltaTable.convertToDelta(spark, f"parquet.`{path}`").toDF().count() == 3
    assert DeltaTable.isDeltaTable(spark, path)
