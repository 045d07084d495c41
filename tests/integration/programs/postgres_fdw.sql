CREATE EXTENSION postgres_fdw;
CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port :'port', dbname 'fresh', batch_size '50', async_capable 'on');
CREATE USER MAPPING FOR PUBLIC SERVER remote OPTIONS (user 'postgres');
ALTER SERVER remote OPTIONS (ADD sslmod 'misspelt');
IMPORT FOREIGN SCHEMA public FROM SERVER remote INTO public;
INSERT INTO item SELECT n, 'é' || n FROM generate_series(4, 1000) n;
UPDATE item SET name = upper(name) WHERE id < 3 AND random() >= 0 RETURNING *;
DELETE FROM item WHERE id > 900;
COPY item FROM STDIN;
2000	copied
\.
ANALYZE item;
SELECT count(*) AS scanned FROM (TABLE item UNION ALL TABLE item) both_at_once;
INSERT INTO item VALUES (1, 'again');
BEGIN;
SAVEPOINT before_the_timeout;
SELECT count(*) FROM item;
SET LOCAL statement_timeout = '200ms';
TABLE slow;
ROLLBACK TO before_the_timeout;
SELECT name AS after_cancel FROM item WHERE id = 2000;
COMMIT;
SELECT postgres_fdw_disconnect_all();
CREATE ROLE ordinary;
GRANT SELECT ON item TO ordinary;
SET ROLE ordinary;
TABLE item;
RESET ROLE;
