/* Under OXIPQ_QUERY_TIMEOUT=1s, on a server whose synchronous standby is away. */

#include "cases.h"

#define WRITE "SELECT pg_logical_emit_message(true, 'test', 'written')"

static void check_unconfirmed(PGconn *conn, PGresult *result)
{
    CHECK_CONTAINS(PQresultErrorMessage(result), "The transaction is committed on this server, but");
    drop(result, PGRES_FATAL_ERROR);
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
}

static void explicit_commit(PGconn *conn)
{
    EXEC(conn, "BEGIN; " WRITE);
    check_unconfirmed(conn, PQexec(conn, "COMMIT"));
}

static void simple_autocommit(PGconn *conn)
{
    check_unconfirmed(conn, PQexec(conn, WRITE));
}

static void extended_autocommit(PGconn *conn)
{
    check_unconfirmed(conn, PQexecParams(conn, WRITE, 0, NULL, NULL, NULL, NULL, 0));
}

static void pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, WRITE);
    CHECK(PQsendFlushRequest(conn));
    drop_only(conn, PGRES_TUPLES_OK);
    CHECK(PQpipelineSync(conn));
    check_unconfirmed(conn, PQgetResult(conn));
}

static void is_no_success(void)
{
    RUN_CASES(false, CASE(explicit_commit), CASE(simple_autocommit), CASE(extended_autocommit),
              CASE(pipeline));
}

SCENARIOS(SCENARIO(is_no_success))
