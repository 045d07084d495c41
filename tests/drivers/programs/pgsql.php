<?php
// PHP's pgsql: prepared statements, COPY, asynchronous queries, errors, escaping and large objects.
$conn = pg_connect(getenv('TEST_CONNINFO'));
pg_query($conn, 'DROP TABLE IF EXISTS birds; CREATE TABLE birds (id int PRIMARY KEY, name text)');
echo pg_last_notice($conn), "\n";

pg_prepare($conn, 'add', 'INSERT INTO birds VALUES ($1, $2)');
pg_execute($conn, 'add', [1, 'héron']);
pg_execute($conn, 'add', [2, null]);
pg_copy_from($conn, 'birds', array_map(fn($id) => "$id\tstarling", range(3, 1000)));
echo 'copied: ', count(pg_copy_to($conn, 'birds')), "\n";

$rows = pg_query_params($conn, 'SELECT * FROM birds WHERE id < $1 ORDER BY id', [3]);
echo 'rows: ', json_encode(pg_fetch_all($rows), JSON_UNESCAPED_UNICODE), "\n";

pg_send_execute($conn, 'add', [1, 'duplicate']);
echo 'error: ', pg_result_error_field(pg_get_result($conn), PGSQL_DIAG_SQLSTATE), "\n";
pg_get_result($conn);

$echo = pg_query($conn, "SELECT '" . pg_escape_bytea($conn, "\x00\x01\xff") . "'::bytea");
echo 'bytes: ', bin2hex(pg_unescape_bytea(pg_fetch_result($echo, 0, 0))), "\n";

pg_query($conn, 'BEGIN');
$object = pg_lo_open($conn, pg_lo_create($conn), 'w+');
pg_lo_write($object, 'a feather');
pg_lo_seek($object, 2, PGSQL_SEEK_SET);
echo 'large object: ', pg_lo_read($object, 100), "\n";
pg_query($conn, 'COMMIT');
