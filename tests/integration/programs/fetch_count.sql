\set FETCH_COUNT 3
SELECT n, repeat('x', n) FROM generate_series(1, 10) n;
\echo :ROW_COUNT rows
SELECT n FROM generate_series(1, 6) n;
SELECT 1 WHERE false;
SELECT 100 / (8 - n) FROM generate_series(1, 10) n;
SELECT 'still in step';
