-- Saved at parallelism 2, after 5 rows of each subtask of each source.
CREATE TABLE t (
  n BIGINT, k AS MOD(n, 3), s AS 'row ' || CAST(n AS STRING), d AS CAST(n AS DECIMAL(10, 2)),
  ts AS TO_TIMESTAMP_LTZ(n * 1000, 3), WATERMARK FOR ts AS ts
) WITH ('connector' = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '24');
CREATE TABLE shown (kind STRING, figures STRING) WITH ('connector' = 'print', 'sink.parallelism' = '1');

EXECUTE STATEMENT SET BEGIN
  INSERT INTO shown SELECT IF(n <= 10, 'before', 'after'), s FROM t;

  INSERT INTO shown SELECT IF(v <= 5, 'before', 'values'), CAST(v AS STRING) FROM (VALUES (1), (2), (3), (4), (5), (6), (7)) AS given (v);

  INSERT INTO shown SELECT 'ended', CAST(COUNT(*) AS STRING) FROM (SELECT k FROM t UNION ALL VALUES (0));

  INSERT INTO shown
  SELECT 'groups', CAST(ROW(k, COUNT(*), COUNT(n) FILTER (WHERE n > 4), SUM(n), SUM(d), AVG(n), AVG(CAST(n AS DOUBLE)),
    MIN(n), MAX(s), MIN(ts), COUNT(DISTINCT n / 4), SUM(DISTINCT n / 4)) AS STRING)
  FROM t GROUP BY k;

  INSERT INTO shown
  SELECT 'updates', CAST(ROW(MIN(total), MAX(total), SUM(total), COUNT(DISTINCT total)) AS STRING)
  FROM (SELECT n / 4 AS run, SUM(n) AS total FROM t GROUP BY n / 4);

  INSERT INTO shown
  SELECT IF(MAX(n) < 8, 'before', 'tumble'), CAST(ROW(k, window_end, SUM(n), COUNT(DISTINCT s)) AS STRING)
  FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '8' SECOND)) GROUP BY k, window_start, window_end;

  INSERT INTO shown
  SELECT IF(MAX(n) < 8, 'before', 'hop'), CAST(ROW(window_end, SUM(n), MIN(s)) AS STRING)
  FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '12' SECOND)) GROUP BY window_start, window_end;
END;
