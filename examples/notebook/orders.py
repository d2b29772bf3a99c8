# Databricks notebook source
# MAGIC %md
# MAGIC # Orders
# MAGIC Loads new files, and keeps each order's latest state. From the repository's root:
# MAGIC
# MAGIC     inlet run examples/notebook/orders.py --mount /Volumes/main/default/landing=examples/notebook/landing

# COMMAND ----------

# MAGIC %run ./setup

# COMMAND ----------

from delta.tables import DeltaTable
from pyspark.sql import DataFrame, functions

dbutils.widgets.text("checkpoint", "inlet-warehouse/checkpoints/orders")


def upsert(batch: DataFrame, _: int) -> None:
    latest = batch.selectExpr("*", "row_number() OVER (PARTITION BY id ORDER BY seq DESC) AS place").where("place = 1")
    merge = DeltaTable.forName(spark, "orders").alias("old").merge(latest.alias("new"), "old.id = new.id")
    merge.whenMatchedUpdateAll("new.seq > old.seq").whenNotMatchedInsertAll().execute()


files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").option("header", True)
rows = files.option("cloudFiles.inferColumnTypes", True).load("/Volumes/main/default/landing")
writer = rows.withColumn("customer", functions.udf(str.title)("customer")).writeStream.foreachBatch(upsert)
writer.option("checkpointLocation", dbutils.widgets.get("checkpoint")).trigger(availableNow=True).start()

# COMMAND ----------

# MAGIC %sql
# MAGIC SELECT customer, sum(amount) AS total FROM orders GROUP BY customer ORDER BY customer
