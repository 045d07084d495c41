<?php
// Laravel's database layer, with the options that a new project's config/database.php has.

require 'Illuminate/Database/autoload.php';
require __DIR__ . '/serve.php';

serve(function (int $customer, int $product): array {
    $manager = new Illuminate\Database\Capsule\Manager();
    $manager->addConnection([
        'driver' => 'pgsql',
        'host' => getenv('PGHOST'),
        'port' => getenv('PGPORT'),
        'database' => getenv('PGDATABASE'),
        'username' => getenv('PGUSER'),
        'password' => getenv('PGPASSWORD'),
        'charset' => 'utf8',
        'schema' => 'public',
        'sslmode' => 'prefer',
        'options' => getenv('PERSISTENT') ? [PDO::ATTR_PERSISTENT => true] : [],
    ]);
    $db = $manager->getConnection();
    $answer = [
        $db->table('customers')->find($customer)->name,
        $db->table('products')->find($product)->title,
        $db->table('stock')->find($product)->shelf,
        $db->transaction(function () use ($db, $customer, $product) {
            $db->table('orders')->insert(['customer' => $customer, 'product' => $product]);
            return $db->table('stock')->where('id', $product)->decrement('units');
        }),
    ];
    $db->disconnect();
    return $answer;
});
