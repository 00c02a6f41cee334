-- A million made-up payments, with no file and no server.
CREATE TABLE payments (id BIGINT, cents AS MOD(id * 7919, 10000))
WITH ('connector' = 'datagen', 'rows-per-second' = '100000000',
  'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '1000000');

SELECT CASE WHEN cents < 500 THEN 'small' WHEN cents < 8000 THEN 'usual' ELSE 'large' END AS band,
  COUNT(*) AS payments, AVG(cents) AS mean_cents
FROM payments
GROUP BY CASE WHEN cents < 500 THEN 'small' WHEN cents < 8000 THEN 'usual' ELSE 'large' END;
