<?php
// PHP's pgsql extension, with no framework.

require __DIR__ . '/serve.php';

serve(function (int $customer, int $product): array {
    $db = getenv('PERSISTENT') ? pg_pconnect('') : pg_connect('');
    $run = fn ($sql, ...$values) => pg_query_params($db, $sql, $values) ?: exit(1);
    $answer = [
        pg_fetch_result($run('SELECT name FROM customers WHERE id = $1', $customer), 0),
        pg_fetch_result($run('SELECT title FROM products WHERE id = $1', $product), 0),
        pg_fetch_result($run('SELECT shelf FROM stock WHERE id = $1', $product), 0),
    ];
    pg_query($db, 'BEGIN') or exit(1);
    $run('INSERT INTO orders (customer, product) VALUES ($1, $2)', $customer, $product);
    $answer[] = pg_affected_rows($run('UPDATE stock SET units = units - 1 WHERE id = $1', $product));
    pg_query($db, 'COMMIT') or exit(1);
    pg_close($db);
    return $answer;
});
