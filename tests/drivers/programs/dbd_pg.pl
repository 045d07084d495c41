# Perl's DBD::Pg: prepared statements, COPY, errors, asynchronous queries, NOTIFY and large objects.
use v5.36;
use utf8;
use open qw(:std :utf8);
use DBI;
use DBD::Pg qw(:async :pg_types);

my $db = DBI->connect("dbi:Pg:$ENV{TEST_CONNINFO}", '', '', { RaiseError => 1, PrintError => 0 });
$db->do('CREATE TABLE birds (id int PRIMARY KEY, name text); LISTEN nest');

my $add = $db->prepare('INSERT INTO birds VALUES (?, ?)', { pg_prepare_now => 1 });
$add->execute(@$_) for [ 1, 'héron' ], [ 2, undef ];

$db->do('COPY birds FROM STDIN');
$db->pg_putcopydata("$_\tstarling\n") for 3 .. 1000;
$db->pg_putcopyend;

$db->do('COPY (SELECT * FROM birds WHERE id < 3 ORDER BY id) TO STDOUT (FORMAT csv)');
my $line;
print "copied: $line" while $db->pg_getcopydata($line) >= 0;

eval { $add->execute(1, 'duplicate') } or say 'error: ', $db->state, ' ', $db->pg_error_field('constraint_name');

my $sum = $db->prepare('SELECT sum(id) FROM birds', { pg_async => PG_ASYNC });
$sum->execute;
$sum->pg_result;
say 'sum, asynchronously: ', $sum->fetchall_arrayref->[0][0];

my $echo = $db->prepare('SELECT ?::bytea');
$echo->bind_param(1, "\x00\x01\xff", { pg_type => PG_BYTEA });
$echo->execute;
say 'bytes: ', unpack 'H*', $echo->fetchall_arrayref->[0][0];

$db->do("NOTIFY nest, 'hatched'");
say 'notified: ', $db->pg_notifies->[2];

$db->begin_work;
my $object = $db->pg_lo_open($db->pg_lo_creat($db->{pg_INV_WRITE}), $db->{pg_INV_WRITE});
$db->pg_lo_write($object, 'a feather', 9);
$db->pg_lo_lseek($object, 2, 0);
$db->pg_lo_read($object, my $contents = '', 100);
say "large object: $contents";
$db->commit;

say 'ping: ', $db->ping;
$db->disconnect;
