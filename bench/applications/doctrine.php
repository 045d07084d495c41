<?php
// Doctrine DBAL, with the options that a new Symfony project's DATABASE_URL has.

require 'Doctrine/DBAL/autoload.php';
require __DIR__ . '/serve.php';

serve(function (int $customer, int $product): array {
    $db = Doctrine\DBAL\DriverManager::getConnection([
        'driver' => 'pdo_pgsql',
        'host' => getenv('PGHOST'),
        'port' => getenv('PGPORT'),
        'dbname' => getenv('PGDATABASE'),
        'user' => getenv('PGUSER'),
        'password' => getenv('PGPASSWORD'),
        'charset' => 'utf8',
        'serverVersion' => '15',
        'persistent' => (bool) getenv('PERSISTENT'),
    ]);
    $answer = [
        $db->fetchOne('SELECT name FROM customers WHERE id = ?', [$customer]),
        $db->fetchOne('SELECT title FROM products WHERE id = ?', [$product]),
        $db->fetchOne('SELECT shelf FROM stock WHERE id = ?', [$product]),
        $db->transactional(function () use ($db, $customer, $product) {
            $db->insert('orders', ['customer' => $customer, 'product' => $product]);
            $update = 'UPDATE stock SET units = units - 1 WHERE id = ?';
            return $db->executeStatement($update, [$product]);
        }),
    ];
    $db->close();
    return $answer;
});
