-- A production script. It reads S3, and knows nothing of the test beside it.
CREATE TABLE IF NOT EXISTS payments (id BIGINT, amount DECIMAL(10,2), sender STRING, source STRING);

COPY INTO payments FROM (
  SELECT id, amount,
         _object_metadata.tags:sender::STRING AS sender,
         _metadata.file_path AS source
  FROM 's3://landing/payments')
FILEFORMAT = JSON;
