-- Nested JSON: one row for each flag that a sensor raised.
CREATE TABLE readings (sensor STRING, celsius DOUBLE, `at` TIMESTAMP(0), flags ARRAY<STRING>)
WITH ('connector' = 'filesystem', 'path' = 'queries/data/readings.json', 'format' = 'json');

SELECT sensor, flag, COUNT(*) AS times, MAX(`at`) AS latest
FROM readings CROSS JOIN UNNEST(flags) AS f (flag)
GROUP BY sensor, flag;
