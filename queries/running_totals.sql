-- An aggregate with no window updates its rows as orders come.
-- To see each change: fuseline run --format changelog -Dpipeline.batch-size=1 -p 1 queries/running_totals.sql
CREATE TABLE orders (
  id INT, shop STRING, item STRING, qty INT, price DECIMAL(6, 2), placed TIMESTAMP(0),
  total AS qty * price
) WITH ('connector' = 'filesystem', 'path' = 'queries/data/orders.csv', 'format' = 'csv');

SELECT item, SUM(qty) AS sold, SUM(total) AS takings, COUNT(*) FILTER (WHERE qty > 2) AS large_orders
FROM orders
GROUP BY item;
