/* Repeated texts that would go wrong if the server reused their plans. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"

/* The server tries a generic plan from the sixth run of a statement. */
enum { RUNS = 10 };

static PGresult *run(PGconn *conn, const char *sql, const char *value)
{
    return PQexecParams(conn, sql, value != NULL, NULL, &value, NULL, NULL, 0);
}

static void check_value(PGresult *result, const char *expected)
{
    CHECK_INT(PQntuples(CHECK_STATUS(result, PGRES_TUPLES_OK)), 1);
    CHECK_STR(PQgetvalue(result, 0, 0), expected);
    PQclear(result);
}

static void row_policy_through_a_mislabelled_function(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE FUNCTION tenant() RETURNS text IMMUTABLE LANGUAGE plpgsql"
               "  AS $$BEGIN RETURN current_setting('app.tenant'); END$$;"
               "CREATE TABLE notes AS VALUES ('a'), ('b');"
               "ALTER TABLE notes ENABLE ROW LEVEL SECURITY;"
               "CREATE POLICY own ON notes USING (column1 = tenant());"
               "SET ROLE pg_read_all_data");
    for (int i = 0; i < RUNS; i++) {
        EXEC(conn, "BEGIN");
        EXEC(conn, i % 2 ? "SET LOCAL app.tenant = 'a'" : "SET LOCAL app.tenant = 'b'");
        check_value(run(conn, "TABLE notes", NULL), i % 2 ? "a" : "b");
        EXEC(conn, "COMMIT");
    }
    PQfinish(conn);
}

static void another_session_changes_a_type(void)
{
    PGconn *conn = connect_to_server(), *other = connect_to_server();
    const char *insert = "INSERT INTO codes VALUES ($1) RETURNING code::text";

    EXEC(other, "CREATE TABLE codes (code int)");
    for (int i = 0; i < RUNS; i++)
        check_value(run(conn, insert, "007"), "7");
    EXEC(other, "ALTER TABLE codes ALTER code TYPE text");
    check_value(run(conn, insert, "007"), "007");
    PQfinish(conn);
    PQfinish(other);
}

static void upsert_on_a_partial_index(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TABLE items (k int, kind text);"
               "CREATE UNIQUE INDEX ON items (k) WHERE kind = 'live'");
    for (int i = 0; i < RUNS; i++) {
        EXEC(conn, "BEGIN");
        check_value(run(conn, "INSERT INTO items VALUES (1, 'live') ON CONFLICT (k) WHERE kind = $1"
                              "  DO UPDATE SET k = 1 RETURNING k", "live"), "1");
        EXEC(conn, "COMMIT");
    }
    PQfinish(conn);
}

static ssize_t print_write(int fd, const struct iovec *parts, size_t count)
{
    print_bytes("written", parts[0].iov_base, parts[0].iov_len);
    return real_write(fd, parts, count);
}

static void bytes_on_the_wire(void)
{
    PGconn *conn = connect_to_server();

    /* The first command carries the probe. */
    EXEC(conn, "SELECT");
    intercept(PQsocket(conn), (Hooks){.write = print_write});
    EXEC(conn, "BEGIN");
    for (int i = 0; i < 3; i++)
        check_value(run(conn, "SELECT $1::int", "1"), "1");
    print_and_clear(run(conn, "COMMIT", NULL));
    print_and_clear(run(conn, "BEGIN", NULL));
    print_and_clear(PQdescribePrepared(conn, ""));
    enter_pipeline(conn);
    for (int i = 0; i < 3; i++)
        SEND(conn, "SELECT $1::int", "1");
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 3; i++)
        EXPECT_VALUE(conn, "1");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

SCENARIOS(SCENARIO(row_policy_through_a_mislabelled_function),
          SCENARIO(another_session_changes_a_type), SCENARIO(upsert_on_a_partial_index),
          SCENARIO(bytes_on_the_wire))
