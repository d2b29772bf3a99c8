"""Keeps the history of customers from a folder of changes. Run `inlet pipeline run` in the folder of the spec."""

import dlt
from pyspark.sql import DataFrame, functions


@dlt.table(comment="The changes, as they arrived")
def bronze() -> DataFrame:
    files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json")
    return files.option("cloudFiles.inferColumnTypes", True).load("landing")


@dlt.view
@dlt.expect_or_drop("has_id", "id IS NOT NULL")
def changes() -> DataFrame:
    return dlt.read_stream("bronze").withColumn("city", functions.initcap("city"))


dlt.create_streaming_table("silver")
dlt.create_auto_cdc_flow(
    target="silver",
    source="changes",
    keys=["id"],
    sequence_by="seq",
    apply_as_deletes=functions.col("operation") == "delete",
    column_list=["id", "city"],
    stored_as_scd_type=2,
)


@dlt.table(comment="The customers that each city has now")
def gold() -> DataFrame:
    return dlt.read("silver").where("__END_AT IS NULL").groupBy("city").count()
