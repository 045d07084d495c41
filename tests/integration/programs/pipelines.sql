CREATE TABLE item (id int PRIMARY KEY);
\startpipeline
INSERT INTO item VALUES ($1) \parse add
\bind_named add 1 \sendpipeline
SELECT $1::int + 1 AS sum \bind 41 \sendpipeline
\flushrequest
\getresults
\syncpipeline
\bind_named add 1 \sendpipeline
SELECT 'skipped';
\syncpipeline
\echo :PIPELINE_COMMAND_COUNT :PIPELINE_SYNC_COUNT :PIPELINE_RESULT_COUNT
\bind_named add 2 \sendpipeline
\close_prepared add
\flush
\endpipeline
\set FETCH_COUNT 2
\startpipeline
SELECT n FROM generate_series(1, 5) n;
SELECT nonesuch;
\endpipeline
\bind_named add 3 \g
SELECT string_agg(id::text, '+') AS kept FROM item;
