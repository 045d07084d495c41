\set QUIET on
\set ECHO none
\lo_import original 'a comment'
SELECT md5(lo_get(:LASTOID)), obj_description(:LASTOID, 'pg_largeobject');
\lo_export :LASTOID exported
\lo_export :LASTOID absent/exported
\lo_unlink :LASTOID
SELECT count(*) AS remaining FROM pg_largeobject_metadata;
\lo_import absent
\lo_export 1 never
\lo_unlink 1
