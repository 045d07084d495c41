<?php
// PDO with a text that has parsed before, and whose table another session then drops.
$db = new PDO('pgsql:' . getenv('TEST_CONNINFO'));
$other = new PDO('pgsql:' . getenv('TEST_CONNINFO'));
$other->exec('CREATE TABLE work (n int)');

function look_up(PDOStatement $statement): void
{
    try {
        $statement->execute([7]);
        echo $statement->fetchColumn(), "\n";
    } catch (PDOException $error) {
        echo $error->getMessage(), "\n";
    }
}

function prepare_in_vain(): PDOStatement
{
    global $db, $other;
    $sql = 'SELECT a FROM fickle WHERE a = ?';
    $other->exec('CREATE TABLE IF NOT EXISTS fickle AS SELECT 7 AS a');
    look_up($db->prepare($sql));
    $other->exec('DROP TABLE fickle');
    return $db->prepare($sql);
}

$statement = prepare_in_vain();
look_up($statement);
look_up($statement);
$other->exec('CREATE TABLE fickle AS SELECT 7 AS a');
look_up($statement);

$statement = prepare_in_vain();
$db->beginTransaction();
$db->exec('INSERT INTO work VALUES (1)');
$db->exec('SAVEPOINT nested');
look_up($statement);
$db->exec('ROLLBACK TO SAVEPOINT nested');
$statement = null;
$db->commit();

$statement = prepare_in_vain();
$db->beginTransaction();
$db->exec('INSERT INTO work VALUES (2)');
look_up($statement);
$statement = null;
$db->rollBack();

echo 'committed: ', $other->query('SELECT sum(n) FROM work')->fetchColumn(), "\n";
echo 'left: ', $db->query("SELECT count(*) - 1 FROM pg_prepared_statements")->fetchColumn(), "\n";
