/* OXIPQ_PIPELINE_BEGIN. */

#include "edge_loop.h"
#include "support/pipeline.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* Whether this has run shows in the server's log, even on a standby: it fails, and names itself. */
#define STATEMENT "SELECT current_setting('ran.outside')"
enum { CURRENT_SETTING = 2077 };

/* A connection's first BEGIN finds out what the peer is. */
static PGconn *connect_and_probe(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "BEGIN");
    EXEC(conn, "ROLLBACK");
    return conn;
}

/* With the server process stopped, a call that waited for it would never return. */
static void not_waited_for(void)
{
    const char *texts[][2] = {
        {"BEGIN", "BEGIN"},
        {"/* app */ start transaction isolation level serializable;", "START TRANSACTION"},
    };
    PGconn *conn = connect_and_probe();

    for (int i = 0; i < 4; i++) {
        const char *text = texts[i / 2][0];

        CHECK_INT(kill(PQbackendPID(conn), SIGSTOP), 0);
        PGresult *result =
            i % 2 ? PQexec(conn, text) : PQexecParams(conn, text, 0, NULL, NULL, NULL, NULL, 0);
        CHECK_STR(PQcmdStatus(CHECK_STATUS(result, PGRES_COMMAND_OK)), texts[i / 2][1]);
        PQclear(result);
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
        SEND(conn, "SHOW transaction_isolation");
        CHECK_INT(kill(PQbackendPID(conn), SIGCONT), 0);
        EXPECT_VALUE(conn, i / 2 ? "serializable" : "read committed");
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
        EXEC(conn, "COMMIT");
    }
    PQfinish(conn);
}

/* The scenarios from here to the failures are compared with stock. */

static void whatever_comes_next(void)
{
    PGconn *conn = connect_and_probe();

    EXEC(conn, "CREATE TEMP TABLE t (a int)");
    /* BEGIN takes the place of the unnamed statement. */
    for (int i = 0; i < 4; i++)
        PQclear(PQexecParams(conn, i < 3 ? "SELECT 1" : "BEGIN", 0, NULL, NULL, NULL, NULL, 0));
    print_and_clear(PQdescribePrepared(conn, ""));
    EXEC(conn, "ROLLBACK");
    EXEC(conn, "BEGIN");
    print_and_clear(PQdescribePrepared(conn, ""));
    EXEC(conn, "ROLLBACK");
    EXEC(conn, "BEGIN");
    print_and_clear(PQdescribePortal(conn, ""));
    EXEC(conn, "ROLLBACK");
    EXEC(conn, "BEGIN");
    print_and_clear(PQexec(conn, "SELECT name FROM pg_cursors"));
    EXEC(conn, "ROLLBACK");
    EXEC(conn, "BEGIN");
    EXEC(conn, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE");
    EXEC(conn, "ROLLBACK");
    print_and_clear(PQexecParams(conn, "BEGIN", 0, NULL, NULL, NULL, NULL, 0));
    print_and_clear(PQdescribePortal(conn, ""));
    EXEC(conn, "ROLLBACK");
    EXEC(conn, "BEGIN");
    print_and_clear(PQclosePortal(conn, "none"));
    EXEC(conn, "BEGIN");
    EXEC(conn, "ROLLBACK");

    EXEC(conn, "BEGIN");
    print_and_clear(PQexec(conn, "COPY t FROM STDIN"));
    CHECK(PQputCopyData(conn, "1\n", 2) == 1 && PQputCopyEnd(conn, NULL) == 1);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXEC(conn, "ROLLBACK");

    /* The first call looks up the functions, and the second is PQfn() alone. */
    for (int i = 0; i < 2; i++) {
        EXEC(conn, "BEGIN");
        CHECK(lo_creat(conn, 0) != InvalidOid);
        EXEC(conn, "ROLLBACK");
    }

    EXEC(conn, "BEGIN");
    enter_pipeline(conn);
    for (int i = 0; i < 2; i++) {
        SEND(conn, "INSERT INTO t VALUES (1)");
        CHECK(PQsendPipelineSync(conn));
    }
    for (int i = 0; i < 2; i++) {
        EXPECT_ONLY(conn, PGRES_COMMAND_OK);
        EXPECT_SYNC(conn);
    }
    CHECK(PQexitPipelineMode(conn));
    EXEC(conn, "ROLLBACK");
    print_and_clear(PQexec(conn, "TABLE t"));

    /* The transaction's time is that of BEGIN. */
    EXEC(conn, "BEGIN");
    /* Ours waits here for the real reply. Stock has had it, and waits in vain. */
    poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 300);
    usleep(2000);
    print_and_clear(PQexec(conn, "SELECT statement_timestamp() - now() > '1 ms'"));
    EXEC(conn, "COMMIT");
    EXEC(conn, "BEGIN");
    PQreset(conn);
    print_and_clear(PQexec(conn, "SELECT 1"));
    SHOW_INT(PQtransactionStatus(conn));
    PQfinish(conn);
}

/* Edge-triggered loops, of which one waits for the socket before it asks PQisBusy(). */
static void event_loops(void)
{
    const char *texts[] = {"BEGIN", "SELECT 1", "COMMIT", "BEGIN", "COMMIT"};
    PGconn *conn = connect_and_probe();
    int loop = edge_triggered_loop(conn);

    for (size_t i = 0; i < 200 * LENGTH(texts); i++) {
        CHECK(PQsendQuery(conn, texts[i % LENGTH(texts)]) && PQflush(conn) == 0);
        print_results_in_loop(conn, loop, i % 2);
    }
    PQfinish(conn);
}

static void lost_connection_shows_at_begin(void)
{
    PGconn *conn = connect_and_probe();

    CHECK_INT(kill(PQbackendPID(conn), SIGTERM), 0);
    CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLRDHUP, 0}, 1, -1), 1);
    PQclear(CHECK_STATUS(PQexec(conn, "BEGIN"), PGRES_FATAL_ERROR));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQfinish(conn);
}

static void abandoned_begin(void)
{
    PGconn *conn = connect_and_probe(), *observer = connect_to_server();
    char sql[100];

    snprintf(sql, sizeof sql, "SELECT state, query FROM pg_stat_get_activity(%d)", PQbackendPID(conn));
    EXEC(conn, "BEGIN");
    /* Ours waits here for the real reply. Stock has had it, and waits in vain. */
    poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 1000);
    print_and_clear(PQexec(observer, sql));
    EXEC(conn, "SET idle_in_transaction_session_timeout = 200; COMMIT");
    EXEC(conn, "BEGIN");
    CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLRDHUP, 0}, 1, 10000), 1);
    CHECK(PQsendQuery(conn, "SELECT 1"));
    check_error(PQgetResult(conn), "25P03");
    PQfinish(conn);
    PQfinish(observer);
}

/* A query of ours would wait for the writer, which waits for us. */
static void deferrable_by_default(void)
{
    PGconn *writer = connect_to_server(), *conn = connect_to_server();

    EXEC(writer, "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT pg_current_xact_id()");
    EXEC(conn, "SET SESSION CHARACTERISTICS AS TRANSACTION"
               "  ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE");
    EXEC(conn, "BEGIN ISOLATION LEVEL READ COMMITTED");
    PQfinish(conn);
    PQfinish(writer);
}

/* The socket takes only a part of the query, and the rest follows much later. */
static void slow_upload(void)
{
    static char query[16 << 20] = "SELECT pg_sleep(1)";
    PGconn *conn = connect_and_probe();

    memset(strchr(query, 0), ' ', sizeof query - 1 - strlen(query));
    EXEC(conn, "SET statement_timeout = '2s'");
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    EXEC(conn, "BEGIN");
    CHECK(PQsendQuery(conn, query));
    usleep(1200000);
    print_and_clear(NEXT(conn, PGRES_TUPLES_OK));
    PQfinish(conn);
}

static void replication_connection(void)
{
    PGconn *conn = connect_with("replication=database");

    EXEC(conn, "BEGIN");
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static void refused_by_a_standby(void)
{
    PGconn *conn = connect_and_probe();

    check_error(PQexec(conn, "BEGIN READ WRITE"), "0A000");
    check_error(PQexec(conn, "BEGIN ISOLATION LEVEL SERIALIZABLE"), "0A000");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
    PQfinish(conn);
}

/* Failures. The arguments are a BEGIN that fails unexpectedly, and its SQLSTATE. */

static PGresult *call_function(PGconn *conn)
{
    PQArgBlock name = {.len = 11, .u.ptr = (int *) "ran.outside"};
    int value[64], length;

    return PQfn(conn, CURRENT_SETTING, value, &length, 0, &name, 1);
}

static PGresult *run_in_some_way(PGconn *conn, int way)
{
    static char large[300000] = STATEMENT;

    switch (way) {
    case 0:
        return PQexec(conn, STATEMENT);
    case 1:
        return PQexec(conn, "SELECT 1; " STATEMENT);
    case 2:
        return PQexecParams(conn, STATEMENT, 0, NULL, NULL, NULL, NULL, 0);
    case 3:
        return PQexecPrepared(conn, "statement", 0, NULL, NULL, NULL, 0);
    case 4:
        return PQexec(conn, "COPY (" STATEMENT ") TO STDOUT");
    case 5:
        memset(strchr(large, 0), ' ', sizeof large - 1 - strlen(large));
        return PQexecParams(conn, large, 0, NULL, NULL, NULL, NULL, 0);
    default:
        return call_function(conn);
    }
}

enum { WAYS = 7 };

/* If it is slow, the caller has read the error before its next command. */
static void begin(PGconn *conn, bool is_slow)
{
    EXEC(conn, argument(0));
    if (is_slow) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn) && !PQisBusy(conn) && !PQnotifies(conn));
    }
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
}

/* As a driver does that waits for the socket before it asks PQisBusy(). */
static PGresult *wait_and_get_result(PGconn *conn)
{
    CHECK_INT(PQflush(conn), 0);
    do {
        CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 10000), 1);
        CHECK(PQconsumeInput(conn));
    } while (PQisBusy(conn));
    return PQgetResult(conn);
}

static void failure_outside_a_pipeline(void)
{
    PGconn *conn = connect_and_probe();

    PQclear(CHECK_STATUS(PQprepare(conn, "statement", STATEMENT, 0, NULL), PGRES_COMMAND_OK));
    for (int is_slow = 0; is_slow < 2; is_slow++) {
        for (int way = 0; way < WAYS; way++) {
            begin(conn, is_slow);
            check_error(run_in_some_way(conn, way), argument(1));
            CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
            for (int retry = 0; retry < WAYS; retry++)
                check_error(run_in_some_way(conn, retry), "25P02");
            EXEC(conn, "ROLLBACK");
        }
        begin(conn, is_slow);
        check_error(PQexec(conn, "COMMIT"), argument(1));
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
    }

    /* The library's own messages must leave with no flush by an event loop. */
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    for (int is_slow = 0; is_slow < 2; is_slow++) {
        begin(conn, is_slow);
        CHECK(PQsendQuery(conn, STATEMENT));
        check_error(wait_and_get_result(conn), argument(1));
        CHECK(!PQisBusy(conn) && !PQgetResult(conn));
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
        EXEC(conn, "ROLLBACK");
    }
    check_error(PQexec(conn, "SELECT current_setting('ran.later')"), "42704");

    /* A pooler with one server has it back. */
    PQfinish(connect_and_probe());
    PQfinish(conn);
}

static void failure_before_a_pipeline(void)
{
    for (int i = 0; i < 4; i++) {
        PGconn *conn = connect_and_probe();

        begin(conn, i % 2);
        enter_pipeline(conn);
        if (i / 2)
            SEND(conn, STATEMENT);
        CHECK(PQsendPipelineSync(conn));
        CHECK(!PQsendQueryParams(conn, STATEMENT, 0, NULL, NULL, NULL, NULL, 0));
        CHECK_CONTAINS(PQerrorMessage(conn), "the transaction could not be started");
        check_error(PQgetResult(conn), argument(1));
        CHECK_INT(PQstatus(conn), CONNECTION_BAD);
        for (int results = 0; results < 3; results++)
            PQclear(PQgetResult(conn));
        CHECK(!PQisBusy(conn) && !PQgetResult(conn));
        PQreset(conn);
        check_error(PQexec(conn, "SELECT current_setting('ran.later')"), "42704");
        PQfinish(conn);
    }

    /* The server skips a Flush too, so only the guard's error can wake the caller. */
    PGconn *conn = connect_and_probe();

    begin(conn, true);
    enter_pipeline(conn);
    SEND(conn, STATEMENT);
    SEND(conn, STATEMENT);
    CHECK(PQsendFlushRequest(conn));
    check_error(wait_and_get_result(conn), argument(1));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(not_waited_for), SCENARIO(whatever_comes_next), SCENARIO(event_loops),
          SCENARIO(lost_connection_shows_at_begin), SCENARIO(abandoned_begin),
          SCENARIO(deferrable_by_default), SCENARIO(slow_upload),
          SCENARIO(replication_connection),
          SCENARIO(refused_by_a_standby), SCENARIO(failure_outside_a_pipeline),
          SCENARIO(failure_before_a_pipeline))
