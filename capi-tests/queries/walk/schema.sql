CREATE TABLE items (n int);
CREATE TABLE deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);

CREATE FUNCTION noisy(n int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'noise %', n;
    ASSERT n >= 0;
    RETURN n;
END $$;

CREATE SCHEMA other;
