<?php
// Says what it finds in its session, and then leaves it as ?leave= names.

$db = new PDO('pgsql:');
echo json_encode($db->query(<<<'SQL'
    SELECT current_setting('search_path'), current_setting('app.tenant', true),
        to_regclass('pg_temp.cart'), (SELECT count(*) FROM orders),
        (SELECT count(*) FROM pg_listening_channels()),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    SQL)->fetch(PDO::FETCH_NUM)), "\n";

$db->exec(match ($_GET['leave']) {
    'setting' => 'SET search_path = public, pg_catalog',
    'tenant' => "SET app.tenant = '7'",
    'table' => 'CREATE TEMPORARY TABLE cart ()',
    'listener' => 'LISTEN news',
    'lock' => 'SELECT pg_advisory_lock(1)',
    'transaction' => 'BEGIN; INSERT INTO orders (customer, product) VALUES (1, 1)',
    'nothing' => 'SELECT',
});
