"""One PySpark program, on inlet or on Sail. It prints the seconds of each of its steps, as JSON."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def connected(url: str) -> Iterator[Any]:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(url).create()
    yield spark
    spark.stop()


@contextmanager
def package() -> Iterator[Any]:
    from datafusion_inlet import private_session

    with private_session("warehouse") as spark:
        yield spark


@contextmanager
def server() -> Iterator[Any]:
    command = [os.environ["INLET"], "--warehouse=warehouse", "serve", "--port=0", "--until-input-ends"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        connected(next(iter(process.stdout or ())).strip()) as spark,
    ):
        yield spark


@contextmanager
def sail() -> Iterator[Any]:
    from pysail.spark import SparkConnectServer

    peer = SparkConnectServer()
    peer.start()
    with connected(f"sc://localhost:{peer.listening_address[1]}") as spark:
        yield spark
    peer.stop()


ENGINES = {"The package": package, "`inlet serve`": server, "Sail": sail}


def seconds(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def udfs(spark: Any, readings: Any) -> dict[str, float]:
    """Over a million rows of a table."""
    from pyspark.sql import functions

    readings.limit(1_000_000).write.format("delta").saveAsTable("sample")
    plain = functions.udf(lambda trace: trace.upper()[::-1], "string")("trace")
    pandas = functions.pandas_udf(lambda level: level * 1.8 + 32, "double")("level")  # type: ignore[attr-defined]
    queries = {"udf": plain, "pandas_udf": pandas}
    largest = {name: spark.table("sample").select(functions.max(value)) for name, value in queries.items()}
    return {name: statistics.median(seconds(query.collect) for _ in range(3)) for name, query in largest.items()}


def steps(spark: Any, source: str, schema: str) -> dict[str, float]:
    files = spark.read.schema(schema).csv(source, header=True)
    load = seconds(lambda: files.write.format("delta").saveAsTable("readings"))
    small = spark.range(100).filter("id % 2 = 0").groupBy().sum()
    query = statistics.median(seconds(small.collect) for _ in range(100))
    million = spark.range(1_000_000).selectExpr("id", "id / 7 AS level", "concat('S', id % 1000) AS site")
    pandas = statistics.median(seconds(million.toPandas) for _ in range(5))
    readings = spark.table("readings")
    return {"load": load, "query": query, "pandas": pandas, "rows": readings.count()} | udfs(spark, readings)


def main() -> None:
    engine, launched, folder, source, schema = sys.argv[1:]
    os.chdir(folder)
    with ENGINES[engine]() as spark:
        spark.range(1).collect()
        print(json.dumps({"start": time.time() - float(launched)} | steps(spark, source, schema)))


if __name__ == "__main__":
    main()
