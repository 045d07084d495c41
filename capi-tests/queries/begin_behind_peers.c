/* OXIPQ_PIPELINE_BEGIN behind proxies and poolers. */

#include "support/pipeline.h"

#include <poll.h>

/* Says whether the result came with no input. */
static bool begin(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "BEGIN"));
    bool is_local = !PQisBusy(conn);

    PQclear(NEXT(conn, PGRES_COMMAND_OK));
    EXPECT_NULL(conn);
    return is_local;
}

static void check_value(PGconn *conn, const char *sql, const char *value)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_TUPLES_OK);

    CHECK_STR(PQgetvalue(result, 0, 0), value);
    PQclear(result);
}

/* Needs a table `undone`, which must stay empty. Prints whether the shortcut was on. */
static void transactions(void)
{
    bool is_on = false;

    for (int connections = 0; connections < 3; connections++) {
        PGconn *conn = connect_to_server();

        for (int round = 0; round < 3; round++) {
            begin(conn);
            check_error(PQexec(conn, "SELECT 1/0"), "22012");
            EXEC(conn, "ROLLBACK");
            check_value(conn, "SELECT 1", "1");
            check_value(conn, "SELECT 2", "2");

            is_on |= begin(conn);
            EXEC(conn, "INSERT INTO undone VALUES (1)");
            EXEC(conn, "ROLLBACK");

            print_and_clear(PQexecParams(conn, "BEGIN", 0, NULL, NULL, NULL, NULL, 0));
            print_and_clear(PQexecParams(conn, "INSERT INTO undone VALUES (2)", 0, NULL, NULL, NULL, NULL, 0));
            EXEC(conn, "ROLLBACK");
        }
        check_value(conn, "SELECT count(*) FROM undone", "0");
        PQfinish(conn);
    }
    puts(is_on ? "on" : "off");
}

/* The pooler ends a transaction that is idle for a second. */
static void idle_transaction_timeout(void)
{
    PGconn *conn = connect_to_server();

    for (int round = 0; round < 2; round++) {
        CHECK_INT(begin(conn), round);
        EXEC(conn, round ? "SELECT pg_sleep(2)" : "SELECT");
        EXEC(conn, "COMMIT");
    }
    CHECK(begin(conn));
    CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLRDHUP, 0}, 1, 10000), 1);
    PQfinish(conn);
}

/* Prints whether the shortcut is on before and after a pipeline that follows a BEGIN at once. */
static void pipeline_in_an_event_loop(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    begin(conn);
    for (int round = 0; round < 2; round++) {
        EXEC(conn, "COMMIT");
        puts(begin(conn) ? "on" : "off");
        enter_pipeline(conn);
        SEND(conn, "SELECT 1");
        CHECK(PQpipelineSync(conn));
        PQclear(NEXT(conn, PGRES_TUPLES_OK));
        EXPECT_NULL(conn);
        PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
        CHECK(PQexitPipelineMode(conn));
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(transactions), SCENARIO(idle_transaction_timeout),
          SCENARIO(pipeline_in_an_event_loop))
