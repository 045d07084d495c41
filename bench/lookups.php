<?php
// Usage: lookups.php CONNINFO COUNT
//
// Prints the line that report.h describes.

function usage(): array
{
    $used = getrusage();
    $cpu = $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
    preg_match_all('/Vm(?:HWM|RSS):\s*(\d+)/', file_get_contents('/proc/self/status'), $memory);
    return [hrtime(true) / 1e9, $cpu, ...$memory[1]];
}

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
$before = usage();
$checksum = lookups($conninfo, (int) $count);
$used = array_map(fn ($now, $then) => $now - $then, usage(), $before);
preg_match_all('~/\S*/libpq[-.]\S*~', file_get_contents('/proc/self/maps'), $libraries);
echo implode(' ', [...$used, $checksum, ...array_unique($libraries[0])]), "\n";
