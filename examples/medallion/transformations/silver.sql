-- The latest state of each order that has a customer.
CREATE OR REFRESH STREAMING TABLE silver_orders (
  CONSTRAINT has_customer EXPECT (customer IS NOT NULL) ON VIOLATION DROP ROW
);

CREATE FLOW order_changes AS AUTO CDC INTO silver_orders
FROM STREAM(bronze_orders)
KEYS (id)
APPLY AS DELETE WHEN status = 'cancelled'
SEQUENCE BY changed
COLUMNS (id, customer, amount, status);
