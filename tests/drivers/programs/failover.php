<?php
// Writes steadily on a persistent connection, and prints what became of each write.

function report(string $outcome, int $number, string $detail): void
{
    printf("%s %d %f %s\n", $outcome, $number, hrtime(true) / 1e9, preg_replace('/\s+/', ' ', $detail));
}

function write(string $writer, int $number): string
{
    $options = [PDO::ATTR_PERSISTENT => true, PDO::ATTR_TIMEOUT => (int) getenv('PGCONNECT_TIMEOUT')];
    $statement = (new PDO('pgsql:', options: $options))->prepare('SELECT write(?, ?)');
    $statement->execute([$writer, $number]);
    return $statement->fetchColumn();
}

for ($number = 0; ; $number++) {
    try {
        report('done', $number, write($argv[1], $number));
    } catch (PDOException $error) {
        report('failed', $number, $error->getMessage());
    }
    usleep(50000);
}
