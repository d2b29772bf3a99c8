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

ENGINES = ["inlet", "Sail"]


@contextmanager
def inlet_server() -> Iterator[str]:
    command = [os.environ["INLET"], "--warehouse=warehouse", "serve", "--port=0", "--until-input-ends"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield next(iter(server.stdout or ())).strip()


@contextmanager
def sail_server() -> Iterator[str]:
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer()
    server.start()
    yield f"sc://localhost:{server.listening_address[1]}"
    server.stop()


def seconds(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def steps(spark: Any, source: str, schema: str) -> dict[str, float]:
    files = spark.read.schema(schema).csv(source, header=True)
    load = seconds(lambda: files.write.format("delta").saveAsTable("readings"))
    small = spark.range(100).filter("id % 2 = 0").groupBy().sum()
    query = statistics.median(seconds(small.collect) for _ in range(100))
    million = spark.range(1_000_000).selectExpr("id", "id / 7 AS level", "concat('S', id % 1000) AS site")
    pandas = statistics.median(seconds(million.toPandas) for _ in range(5))
    return {"load": load, "query": query, "pandas": pandas, "rows": spark.table("readings").count()}


def main() -> None:
    engine, launched, folder, source, schema = sys.argv[1:]
    os.chdir(folder)
    with inlet_server() if engine == "inlet" else sail_server() as url:
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.remote(url).create()
        spark.range(1).collect()
        print(json.dumps({"start": time.time() - float(launched)} | steps(spark, source, schema)))
        spark.stop()


if __name__ == "__main__":
    main()
