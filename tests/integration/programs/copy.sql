CREATE TABLE item (id int, name text);
COPY item FROM STDIN;
1	one
2	\N
\.
\copy (SELECT n, md5(n::text) FROM generate_series(3, 20000) n) TO 'items.csv' CSV
\copy item FROM 'items.csv' CSV
\copy item TO 'items.bin' BINARY
\copy item FROM 'items.bin' BINARY
SELECT count(*), count(DISTINCT name) FROM item;
\copy (SELECT DISTINCT * FROM item ORDER BY id LIMIT 3) TO STDOUT
COPY item FROM STDIN;
3	three
four	4
\.
COPY (SELECT 6 / (3 - n) FROM generate_series(1, 5) n) TO STDOUT;
COPY (SELECT 1) TO STDOUT \; SELECT 'between' \; COPY (SELECT 2) TO STDOUT;
\copy item FROM 'absent'
