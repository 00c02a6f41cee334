-- Saved at parallelism 2, after 10 rows of each source.
SET 'table.exec.state.ttl' = '36500 d';
SET 'table.exec.source.cdc-events-duplicate' = 'true';
SET 'table.local-time-zone' = 'UTC';

-- A saved position has its file's absolute path, and this one is the same in every checkout.
CREATE TABLE t (n INT, k STRING, v INT, ts AS TO_TIMESTAMP_LTZ(n, 0), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
WITH ('connector' = 'filesystem', 'path' = '/proc/self/cwd/rows.csv', 'format' = 'csv');
CREATE TABLE changes (id INT, k STRING, v INT, n INT, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = '/proc/self/cwd/changes.json', 'format' = 'debezium-json');
CREATE TABLE shown (kind STRING, figures STRING) WITH ('connector' = 'print', 'sink.parallelism' = '1');
CREATE TABLE keyed (kind STRING, n INT, PRIMARY KEY (n) NOT ENFORCED) WITH ('connector' = 'print', 'sink.parallelism' = '1');
CREATE VIEW tumbled AS SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '6' SECOND);
CREATE VIEW latest AS SELECT v, ts FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY v ORDER BY ts DESC) = 1;

EXECUTE STATEMENT SET BEGIN
  INSERT INTO shown SELECT 'inner', CAST(ROW(a.n, b.n) AS STRING)
  FROM t a JOIN t b ON a.v = b.v AND a.n < b.n;
  INSERT INTO shown SELECT /*+ STATE_TTL('a' = '0', 'b' = '0') */ 'appended', CAST(ROW(a.n, b.n) AS STRING)
  FROM t a JOIN t b ON a.v = b.n;
  INSERT INTO shown SELECT 'full', CAST(ROW(t.n, c.id) AS STRING)
  FROM t FULL JOIN changes c ON t.v = c.v;
  INSERT INTO shown SELECT 'single', CAST(ROW(id, (SELECT v FROM t WHERE t.n = c.n)) AS STRING)
  FROM changes c;
  INSERT INTO shown SELECT 'semi', CAST(ROW(n) AS STRING)
  FROM t WHERE v IN (SELECT v FROM changes);
  INSERT INTO shown SELECT 'anti', CAST(ROW(n) AS STRING)
  FROM t WHERE v NOT IN (SELECT v FROM changes);
  INSERT INTO shown SELECT 'mark', CAST(ROW(n, EXISTS (SELECT 1 FROM changes c WHERE c.v = t.v)) AS STRING)
  FROM t;
  INSERT INTO shown SELECT 'intersect', CAST(ROW(v) AS STRING)
  FROM (SELECT v FROM t INTERSECT ALL SELECT v FROM changes);
  INSERT INTO shown SELECT 'except', CAST(ROW(v) AS STRING)
  FROM (SELECT v FROM t EXCEPT ALL SELECT v FROM changes);
  INSERT INTO shown SELECT 'interval', CAST(ROW(a.n, b.n) AS STRING)
  FROM t a FULL JOIN t b
    ON a.k = b.k AND b.ts BETWEEN a.ts + INTERVAL '1' SECOND AND a.ts + INTERVAL '3' SECOND;
  INSERT INTO shown SELECT 'window join', CAST(ROW(a.n, b.n) AS STRING)
  FROM tumbled a LEFT JOIN tumbled b
    ON a.window_start = b.window_start AND a.window_end = b.window_end AND a.k = b.k AND a.n < b.n;
  INSERT INTO shown SELECT 'temporal', CAST(ROW(t.n, l.v) AS STRING)
  FROM t LEFT JOIN latest FOR SYSTEM_TIME AS OF t.ts AS l ON l.v = MOD(t.n, 11);
  INSERT INTO shown SELECT 'top', CAST(ROW(k, n) AS STRING)
  FROM (SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC, n) <= 2);
  INSERT INTO shown SELECT 'top of changes', CAST(ROW(id, r) AS STRING)
  FROM (SELECT *, RANK() OVER (ORDER BY v) AS r FROM changes) WHERE r <= 3;
  INSERT INTO shown SELECT 'window top', CAST(ROW(n) AS STRING)
  FROM (SELECT * FROM tumbled QUALIFY RANK() OVER (PARTITION BY window_start, window_end ORDER BY v) <= 2);
  INSERT INTO shown SELECT 'first', CAST(ROW(v, n) AS STRING)
  FROM (SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY v ORDER BY ts) = 1);
  INSERT INTO shown SELECT 'limit', CAST(ROW(n) AS STRING)
  FROM (SELECT n FROM t LIMIT 15);
  INSERT INTO shown SELECT 'range', CAST(ROW(n, SUM(v / 4e0) OVER w, MAX(v) OVER w, LAG(v) OVER w) AS STRING)
  FROM t
    WINDOW w AS (PARTITION BY k ORDER BY ts RANGE INTERVAL '9' SECOND PRECEDING);
  INSERT INTO shown SELECT 'running', CAST(ROW(n, COUNT(DISTINCT v) OVER (PARTITION BY k ORDER BY ts)) AS STRING)
  FROM t;
  INSERT INTO shown SELECT 'whole', CAST(ROW(n, NTILE(3) OVER (ORDER BY v, n)) AS STRING)
  FROM t;
  INSERT INTO shown SELECT 'over changes', CAST(ROW(id, SUM(v) OVER (ORDER BY id ROWS 1 PRECEDING)) AS STRING)
  FROM changes;
  INSERT INTO shown SELECT 'session', CAST(ROW(k, window_start, window_end, SUM(v)) AS STRING)
  FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND)
    GROUP BY k, window_start, window_end;
  INSERT INTO shown SELECT 'session rows', CAST(ROW(n, window_end) AS STRING)
  FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '4' SECOND);
  INSERT INTO shown SELECT 'cumulate', CAST(ROW(window_end, SUM(v)) AS STRING)
  FROM CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '16' SECOND)
    GROUP BY window_start, window_end;
  INSERT INTO shown SELECT 'collecting', CAST(ROW(k, LISTAGG(CAST(v AS STRING)), ARRAY_AGG(v), COLLECT(v), FIRST_VALUE(v), LAST_VALUE(v),
    PERCENTILE(v, 0.5), VAR_POP(v), JSON_ARRAYAGG(v), JSON_OBJECTAGG(KEY CAST(n AS STRING) VALUE v)) AS STRING)
  FROM t GROUP BY k;
  INSERT INTO shown SELECT 'retracted', CAST(ROW(SUM(v / 10e0), COLLECT(v), STDDEV_POP(v), MIN(n)) AS STRING)
  FROM changes;
  INSERT INTO shown SELECT 'pattern', CAST(ROW(k, low, steps) AS STRING)
  FROM t MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES a.n AS low, COUNT(b.v) AS steps
    PATTERN (a b+ c) DEFINE b AS b.v > a.v, c AS c.v <= a.v);
  INSERT INTO shown SELECT 'sort', CAST(n AS STRING) FROM t ORDER BY v, n;
  INSERT INTO keyed SELECT 'materialize', n FROM changes;
END;
