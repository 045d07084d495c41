<?php
// PDO prepares, runs and deallocates a statement for each lookup.
$db = new PDO('pgsql:');
foreach (range(1, 5) as $id) {
    $statement = $db->prepare('SELECT name FROM customers WHERE id = ?');
    $statement->execute([$id]);
    echo $statement->fetchColumn(), ' ';
}
