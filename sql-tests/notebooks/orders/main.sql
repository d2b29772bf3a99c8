-- Databricks notebook source
-- MAGIC %md
-- MAGIC # Orders; with a semicolon
-- MAGIC %run is only a word here

-- COMMAND ----------

CREATE WIDGET TEXT env DEFAULT 'test'

-- COMMAND ----------

-- MAGIC %run ./includes/setup $region="north 'x"

-- COMMAND ----------

-- MAGIC %fs ls dbfs:/scratch/in

-- COMMAND ----------

CREATE OR REFRESH STREAMING TABLE ${env}_orders AS
SELECT int(id) FROM cloud_files('dbfs:/scratch/in', 'csv', map('header', 'true'))
