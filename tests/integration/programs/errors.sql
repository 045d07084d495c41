SELECT 'é漢字', nonesuch;
SELECT 1,
	2, 'a line long enough to be cut on the left of the error' AS padding, ) AS and_long_enough_to_be_cut_on_the_right;
\errverbose
CREATE TABLE item (id int PRIMARY KEY);
INSERT INTO item VALUES (1), (1);
\echo :SQLSTATE :LAST_ERROR_MESSAGE
\errverbose
DO $$ BEGIN EXECUTE 'SELECT inner_error'; END $$;
\set SHOW_CONTEXT always
DO $$ BEGIN RAISE WARNING 'careful' USING DETAIL = 'a detail', HINT = 'a hint'; END $$;
\set VERBOSITY terse
SELECT nonesuch;
\set VERBOSITY sqlstate
SELECT nonesuch;
\set VERBOSITY verbose
SELECT nonesuch;
