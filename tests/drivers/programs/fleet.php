<?php
// Runs the query in ?sql= on the connection in ?conninfo=, and prints its value or its error.
$conn = pg_connect($_GET['conninfo']);
echo pg_parameter_status($conn, 'oxipq_version') ? 'oxipq ' : 'stock ';
echo getenv('OXIPQ_CONFIG') === false ? '' : 'with variables ';
$result = @pg_query($conn, $_GET['sql']);
echo $result ? pg_fetch_result($result, 0, 0) : pg_last_error($conn);
