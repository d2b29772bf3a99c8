CREATE OR REFRESH MATERIALIZED VIEW gold_revenue AS
SELECT customer, count(*) AS orders, sum(amount) AS revenue
FROM silver_orders
GROUP BY customer;
