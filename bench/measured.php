<?php
// Measures a function, and prints the line that report.h describes.

function usage(): array
{
    $used = getrusage();
    $cpu = $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
    preg_match_all('/Vm(?:HWM|RSS):\s*(\d+)/', file_get_contents('/proc/self/status'), $memory);
    return [hrtime(true) / 1e9, $cpu, ...$memory[1]];
}

function mapped_libpqs(): array
{
    preg_match_all('~/\S*/libpq[-.]\S*~', file_get_contents('/proc/self/maps'), $libraries);
    return array_values(array_unique($libraries[0]));
}

// $work returns a checksum.
function measure(callable $work): void
{
    $before = usage();
    $checksum = $work();
    $used = array_map(fn ($now, $then) => $now - $then, usage(), $before);
    echo implode(' ', [...$used, $checksum, ...mapped_libpqs()]), "\n";
}
