<?php
// Usage: lookups.php CONNINFO COUNT
//
// Prints the line that report.h describes.

require __DIR__ . '/measured.php';

function lookups(string $conninfo, int $count): int
{
    $conn = pg_connect($conninfo);
    $checksum = 0;
    for ($aid = 1; $aid <= $count; $aid++) {
        $sql = 'SELECT aid, abalance FROM pgbench_accounts WHERE aid = $1';
        $checksum += array_sum(pg_fetch_row(pg_query_params($conn, $sql, [$aid])));
    }
    return $checksum;
}

[, $conninfo, $count] = $argv;
measure(fn () => lookups($conninfo, (int) $count));
