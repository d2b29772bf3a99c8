"""Asks the server for what Spark Connect has no message for."""

import json
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.connect import proto


def call(spark: SparkSession, kind: str, /, **arguments: object) -> Any:
    plan = proto.Plan()
    plan.root.extension.type_url = "inlet/call"
    plan.root.extension.value = json.dumps({"call": kind, **arguments}).encode()
    answer = spark.client.to_table(plan, {})[0]
    return json.loads(answer.column(0)[0].as_py())
