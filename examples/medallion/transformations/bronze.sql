-- Each landed file's rows as they are, once.
CREATE OR REFRESH STREAMING TABLE bronze_orders AS
SELECT *, _metadata.file_name AS source
FROM STREAM read_files('${pipeline.root}/landing', format => 'csv', schemaHints => 'amount DECIMAL(10, 2)');
