<?php
// Runs each argument, and prints the backend and what was raised. Laravel runs a query again if it
// takes the error for a lost connection.
require 'Illuminate/Database/DetectsLostConnections.php';
require 'Illuminate/Support/autoload.php';

$laravel = new class {
    use Illuminate\Database\DetectsLostConnections { causedByLostConnection as public; }
};
$db = new PDO('pgsql:' . getenv('TEST_CONNINFO'));
foreach (array_slice($argv, 1) as $sql) {
    try {
        $db->query($sql);
    } catch (PDOException $error) {
        $kind = $laravel->causedByLostConnection($error) ? 'lost' : $error->getCode();
        $backend = $db->query('SELECT pg_backend_pid()')->fetchColumn();
        echo json_encode([$backend, $kind, $error->getMessage()]), "\n";
    }
}
