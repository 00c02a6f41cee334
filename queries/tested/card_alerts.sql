-- Finds cards that spend 1,000 or more in a minute. Its tests need no broker:
--   fuseline test queries/tested/card_alerts.sql
CREATE TABLE payments (
  card STRING,
  cents BIGINT,
  amount AS CAST(cents / 100.0 AS DECIMAL(12, 2)),
  paid TIMESTAMP(3) METADATA FROM 'timestamp',
  WATERMARK FOR paid AS paid - INTERVAL '5' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'payments', 'format' = 'json');

CREATE TABLE alerts (card STRING, since TIMESTAMP(3), spent DECIMAL(12, 2))
WITH ('connector' = 'kafka', 'topic' = 'alerts', 'format' = 'json');

INSERT INTO alerts
SELECT card, window_start, SUM(amount)
FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(paid), INTERVAL '1' MINUTE))
GROUP BY card, window_start, window_end
HAVING SUM(amount) >= 1000;

TEST 'the payments of a minute add up'
GIVEN payments VALUES
  ('ann', 60000, '2025-06-02 08:00:10'),
  ('bob', 99999, '2025-06-02 08:00:20'),
  ('ann', 45050, '2025-06-02 08:00:59')
EXPECT alerts VALUES ('ann', '2025-06-02 08:00:00', 1050.50);

TEST 'a payment that comes after its minute has closed is dropped'
GIVEN payments VALUES
  ('ann', 60000, '2025-06-02 08:00:10'),
  ('bob',   100, '2025-06-02 08:01:05'),
  ('ann', 45050, '2025-06-02 08:00:59')
EXPECT alerts EMPTY;
