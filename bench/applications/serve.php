<?php
// Runs a request: once under a web server, and as __init__.py describes on the command line.

require __DIR__ . '/../measured.php';

function serve(callable $request): void
{
    $answer = function (int $number) use ($request) {
        echo implode(' ', $request($number % 1000, 7 * $number % 1000)), "\n";
    };
    if (PHP_SAPI !== 'cli') {
        $answer((int) $_GET['number']);
        return;
    }
    $answer(0);
    measure(function () use ($answer) {
        $count = (int) $_SERVER['argv'][1];
        for ($number = 1; $number <= $count; $number++) {
            $answer($number);
        }
        return $count;
    });
}
