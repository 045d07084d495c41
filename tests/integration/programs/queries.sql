SELECT n, repeat('é漢', n) AS wide, NULL AS nothing, '\x00ff'::bytea FROM generate_series(1, 3) n;
SELECT 1 AS first \; SELECT 2 AS second \; DO $$ BEGIN RAISE NOTICE 'third'; END $$;
;
CREATE TABLE item (id int PRIMARY KEY, name text);
INSERT INTO item VALUES (1, 'one'), (2, 'it''s') RETURNING *;
\echo :ROW_COUNT :ERROR :SQLSTATE :SERVER_VERSION_NUM
SELECT id, name, 1.5::numeric(4, 2) FROM item \gdesc
SELECT name FROM item WHERE id = 2 \gset
SELECT :'name' AS :"name";
\set backslash 'a\\b'
SELECT :'backslash';
\d item
BEGIN;
\set ON_ERROR_ROLLBACK on
SELECT 1 / 0;
SELECT count(*) AS survived FROM item;
COMMIT;
\encoding LATIN1
SELECT chr(233);
\encoding nonsense
SET client_encoding = 'UTF8';
\encoding
\connect postgres
SELECT current_database();
SELECT pg_terminate_backend(pg_backend_pid());
