-- Every ten seconds, each sensor's mean over the last twenty.
CREATE TABLE readings (sensor STRING, celsius DOUBLE, `at` TIMESTAMP(0), WATERMARK FOR `at` AS `at`)
WITH ('connector' = 'filesystem', 'path' = 'queries/data/readings.json', 'format' = 'json');

SELECT sensor, window_end, AVG(celsius) AS mean
FROM TABLE(HOP(TABLE readings, DESCRIPTOR(`at`), INTERVAL '10' SECOND, INTERVAL '20' SECOND))
GROUP BY sensor, window_start, window_end;
