-- Each shop's takings for every ten minutes, by the time at which an order was placed.
CREATE TABLE orders (
  id INT, shop STRING, item STRING, qty INT, price DECIMAL(6, 2), placed TIMESTAMP(0),
  -- Orders may arrive up to a minute out of order.
  WATERMARK FOR placed AS placed - INTERVAL '1' MINUTE
) WITH ('connector' = 'filesystem', 'path' = 'queries/data/orders.csv', 'format' = 'csv');

SELECT window_start, shop, COUNT(*) AS orders, SUM(qty * price) AS takings
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '10' MINUTE))
GROUP BY window_start, window_end, shop;
