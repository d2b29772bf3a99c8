-- Loads the CSV files beside this script, then shows each row with the file that it came from.
-- Run it again, and it loads nothing.
CREATE CATALOG IF NOT EXISTS shop;
USE CATALOG shop;
CREATE TABLE IF NOT EXISTS orders (id BIGINT, placed TIMESTAMP, amount DECIMAL(10,2), source STRING);

SET spark.databricks.delta.commitInfo.userMetadata=nightly-load
COPY INTO orders FROM (SELECT *, _metadata.file_name AS source FROM 'examples/orders/landing')
  FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true');

SELECT * FROM orders ORDER BY id;
