<?php
// PHP's PDO: prepared statements, COPY, errors, transactions and NOTIFY.
$db = new PDO('pgsql:' . getenv('TEST_CONNINFO'));
$db->exec('CREATE TABLE birds (id int PRIMARY KEY, name text); LISTEN nest');

$add = $db->prepare('INSERT INTO birds VALUES (?, ?)');
$add->execute([1, 'héron']);
$add->execute([2, null]);
$db->pgsqlCopyFromArray('birds', array_map(fn($id) => "$id\tstarling", range(3, 1000)));

$rows = $db->query('SELECT * FROM birds WHERE id < 3 ORDER BY id')->fetchAll(PDO::FETCH_ASSOC);
echo 'rows: ', json_encode($rows, JSON_UNESCAPED_UNICODE), "\n";

$db->beginTransaction();
try {
    $add->execute([1001, 'rolled back']);
    $add->execute([1, 'duplicate']);
} catch (PDOException $error) {
    echo 'error: ', $error->getMessage(), "\n";
}
$db->rollBack();
echo 'sum: ', $db->query('SELECT sum(id) FROM birds')->fetchColumn(), "\n";

$db->exec('NOTIFY nest, ' . $db->quote("it's hatched"));
echo 'notified: ', $db->pgsqlGetNotify(PDO::FETCH_ASSOC)['payload'], "\n";
