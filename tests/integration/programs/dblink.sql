CREATE EXTENSION dblink;
SELECT dblink_connect('remote', :'conninfo');
SELECT * FROM dblink('remote', 'TABLE item') AS (id int, name text);
SELECT dblink_exec('remote', 'INSERT INTO item VALUES (4, NULL)');
SELECT dblink_exec('remote', 'INSERT INTO item VALUES (4, NULL)');
SELECT * FROM dblink('remote', 'SELECT 6 / (3 - n) FROM generate_series(1, 5) n') AS (n int);
SELECT dblink_open('remote', 'items', 'TABLE item');
SELECT * FROM dblink_fetch('remote', 'items', 2) AS (id int, name text);
SELECT dblink_close('remote', 'items');
SELECT dblink_exec('remote', 'LISTEN news; NOTIFY news, ''extra''');
SELECT notify_name, extra FROM dblink_get_notify('remote');
SELECT dblink_send_query('remote', 'TABLE slow'), dblink_is_busy('remote');
SELECT dblink_send_query('remote', 'SELECT 1');
DO $$ BEGIN
    WHILE dblink_is_busy('remote') = 1 LOOP
        PERFORM pg_sleep(0.1), dblink_cancel_query('remote');
    END LOOP;
END $$;
SELECT * FROM dblink_get_result('remote', false) AS (slept text);
SELECT dblink_disconnect('remote');
SELECT dblink_connect(:'conninfo' || ' dbname=absent');
SELECT dblink_connect('nonsense');
