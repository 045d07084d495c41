/* Sessions whose server stops meeting their target_session_attrs, under OXIPQ_FAILOVER=1. */

#include "support/test.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRITE "INSERT INTO written VALUES (1)"
#define UNSENT "SELECT 'never sent'"

/* Returns once new sessions have the value. By then the older ones have been signalled. */
static void set_read_only(const char *value)
{
    char sql[100];

    for (bool is_set = false, is_first = true; !is_set; is_first = false) {
        PGconn *admin = connect_with("target_session_attrs=any");

        if (is_first) {
            sprintf(sql, "ALTER SYSTEM SET default_transaction_read_only = %s", value);
            EXEC(admin, sql);
            EXEC(admin, "SELECT pg_reload_conf()");
        } else {
            is_set = strcmp(PQparameterStatus(admin, "default_transaction_read_only"), value) == 0;
        }
        PQfinish(admin);
    }
}

static void check_refused(PGconn *conn)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, WRITE), PGRES_FATAL_ERROR);

    CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "25006");
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQclear(result);
}

static void check_lost(PGconn *conn)
{
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK_CONTAINS(PQerrorMessage(conn), "server closed the connection unexpectedly\n");
    CHECK_CONTAINS(PQerrorMessage(conn), "target_session_attrs");
    PQfinish(conn);
}

static void check_next_is_lost(PGconn *conn)
{
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQclear(CHECK_STATUS(PQexec(conn, UNSENT), PGRES_FATAL_ERROR));
    check_lost(conn);
}

static void after_a_refused_write(void)
{
    PGconn *conn = connect_to_server();

    set_read_only("on");
    check_refused(conn);
    check_next_is_lost(conn);
}

/* Drivers drop their prepared statements before they return from the command that succeeded. */
static void a_transaction_ends_as_it_would_have(void)
{
    PGconn *conn = connect_to_server();

    PQclear(CHECK_STATUS(PQprepare(conn, "first", WRITE, 0, NULL), PGRES_COMMAND_OK));
    PQclear(CHECK_STATUS(PQprepare(conn, "second", WRITE, 0, NULL), PGRES_COMMAND_OK));
    EXEC(conn, "BEGIN; SELECT 1");
    set_read_only("on");
    EXEC(conn, WRITE);
    EXEC(conn, WRITE);
    EXEC(conn, "COMMIT");
    CHECK(PQconsumeInput(conn));
    PQclear(CHECK_STATUS(PQclosePrepared(conn, "first"), PGRES_COMMAND_OK));
    EXEC(conn, " deallocate second");
    check_next_is_lost(conn);
}

/* The backend is stopped, so a call that waited for the check would come back with all flushed. */
static void send_without_waiting(PGconn *conn, const char *sql)
{
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK_INT(kill(PQbackendPID(conn), SIGSTOP), 0);
    int is_sent = PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0);
    int unflushed = PQflush(conn);
    CHECK_INT(kill(PQbackendPID(conn), SIGCONT), 0);
    CHECK(is_sent);
    CHECK_INT(unflushed, 1);
}

static void in_an_event_loop(void)
{
    PGconn *flushing = connect_to_server(), *reading = connect_to_server();
    PGconn *conns[] = {flushing, reading};

    set_read_only("on");
    for (size_t i = 0; i < LENGTH(conns); i++) {
        EXEC(conns[i], "SELECT 1");
        send_without_waiting(conns[i], UNSENT);
        while (conns[i] == flushing && PQflush(flushing) == 1)
            wait_for_socket(flushing, POLLIN | POLLOUT);
        do
            wait_for_socket(conns[i], POLLIN);
        while (PQconsumeInput(conns[i]));
        check_lost(conns[i]);
    }
}

static void check_value(PGconn *conn, const char *value)
{
    PGresult *result = CHECK_STATUS(PQgetResult(conn), PGRES_TUPLES_OK);

    CHECK_STR(PQgetvalue(result, 0, 0), value);
    PQclear(result);
    CHECK(PQgetResult(conn) == NULL);
}

static void raise_doubt(PGconn *conn)
{
    EXEC(conn, "RESET default_transaction_read_only");
    EXEC(conn, "SET default_transaction_read_only = on");
}

/* Whatever the caller does next, the command goes out once the check has passed. */
static void an_event_loop_that_is_read_only_by_choice(void)
{
    PGconn *conn = connect_to_server();

    raise_doubt(conn);
    send_without_waiting(conn, "SELECT 'only reads'");
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    check_value(conn, "only reads");

    raise_doubt(conn);
    send_without_waiting(conn, "SELECT 'turns to blocking'");
    CHECK_INT(PQsetnonblocking(conn, 0), 0);
    check_value(conn, "turns to blocking");

    raise_doubt(conn);
    CHECK(PQenterPipelineMode(conn));
    send_without_waiting(conn, "SELECT 'first'");
    CHECK(PQsendQueryParams(conn, "SELECT 'second'", 0, NULL, NULL, NULL, NULL, 0));
    CHECK(PQpipelineSync(conn));
    check_value(conn, "first");
    check_value(conn, "second");
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_PIPELINE_SYNC));
    CHECK(PQexitPipelineMode(conn));

    /* A server that does not answer gets the command after a second. */
    raise_doubt(conn);
    CHECK_INT(kill(PQbackendPID(conn), SIGSTOP), 0);
    PQsendQuery(conn, "SELECT 'late'");
    while (PQflush(conn) == 1)
        poll(NULL, 0, 10);
    CHECK_INT(kill(PQbackendPID(conn), SIGCONT), 0);
    check_value(conn, "late");
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static void send_in_pipeline(PGconn *conn, const char *sql)
{
    CHECK(PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0));
}

static void expect(PGconn *conn, ExecStatusType status)
{
    PQclear(CHECK_STATUS(PQgetResult(conn), status));
    CHECK(status == PGRES_PIPELINE_SYNC || PQgetResult(conn) == NULL);
}

/* Nothing is lost while a reply is owed, or while an implicit transaction awaits its Sync. */
static void in_a_pipeline(void)
{
    PGconn *conn = connect_to_server();

    CHECK(PQenterPipelineMode(conn));
    set_read_only("on");
    CHECK(PQpipelineSync(conn));
    send_in_pipeline(conn, "SELECT 1");
    expect(conn, PGRES_PIPELINE_SYNC);
    CHECK_STR(PQparameterStatus(conn, "default_transaction_read_only"), "on");
    send_in_pipeline(conn, "SELECT 2");
    CHECK(PQsendFlushRequest(conn));
    expect(conn, PGRES_TUPLES_OK);
    expect(conn, PGRES_TUPLES_OK);
    send_in_pipeline(conn, "SELECT 3");
    CHECK(PQpipelineSync(conn));
    expect(conn, PGRES_TUPLES_OK);
    expect(conn, PGRES_PIPELINE_SYNC);

    send_in_pipeline(conn, UNSENT);
    PQpipelineSync(conn);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR));
    check_lost(conn);
}

static void the_programs_own_setting_is_no_demotion(void)
{
    static const char *const ways[] = {
        "SET default_transaction_read_only = on",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
        "SELECT set_config('default_transaction_' || 'read_only', 'on', false)",
        "SELECT pg_temp.quietly()",
    };
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE FUNCTION pg_temp.quietly() RETURNS void LANGUAGE sql "
               "AS 'SET default_transaction_read_only = on'");
    for (size_t i = 0; i < LENGTH(ways); i++) {
        /* The check leaves the unnamed statement alone, and none of its own behind. */
        PQclear(CHECK_STATUS(PQprepare(conn, "", ways[i], 0, NULL), PGRES_COMMAND_OK));
        for (int round = 0; round < 2; round++) {
            PGresult *result = PQexecPrepared(conn, "", 0, NULL, NULL, NULL, 0);
            CHECK_STR(PQresultErrorMessage(result), "");
            PQclear(result);
        }
        check_refused(conn);
        PGresult *left = PQexec(conn, "SELECT FROM pg_prepared_statements");
        CHECK_INT(PQntuples(CHECK_STATUS(left, PGRES_TUPLES_OK)), 0);
        PQclear(left);
        EXEC(conn, "RESET default_transaction_read_only");
        EXEC(conn, WRITE);
    }

    /* The reported value stays the same through this demotion. */
    EXEC(conn, ways[0]);
    EXEC(conn, "SELECT 1");
    set_read_only("on");
    EXEC(conn, "RESET default_transaction_read_only");
    check_refused(conn);
    check_next_is_lost(conn);
}

/* It changes nothing on the server, so it can run behind any pooler. */
static void read_only_by_choice(void)
{
    PGconn *conn = connect_to_server();

    for (int is_nonblocking = 0; is_nonblocking < 2; is_nonblocking++) {
        CHECK_INT(PQsetnonblocking(conn, is_nonblocking), 0);
        EXEC(conn, "SET default_transaction_read_only = on");
        EXEC(conn, "SELECT 1");
        PQclear(CHECK_STATUS(PQexec(conn, "CREATE TABLE refused ()"), PGRES_FATAL_ERROR));
        EXEC(conn, "BEGIN");
        EXEC(conn, "COMMIT");
        EXEC(conn, "RESET default_transaction_read_only");
    }
    PQfinish(conn);
}

static void other_sessions_are_kept(void)
{
    PGconn *conns[] = {
        connect_with("oxipq_failover=0"),
        connect_with("target_session_attrs=any"),
        connect_with("target_session_attrs=primary"),
    };

    set_read_only("on");
    for (size_t i = 0; i < LENGTH(conns); i++) {
        check_refused(conns[i]);
        EXEC(conns[i], "SELECT 1");
        PQfinish(conns[i]);
    }
}

static void a_demotion_that_was_undone(void)
{
    PGconn *conn = connect_to_server();

    set_read_only("on");
    check_refused(conn);
    set_read_only("off");
    EXEC(conn, WRITE);
    PQfinish(conn);
}

static void in_a_forked_child(void)
{
    PGconn *conn = connect_to_server();
    int status;

    set_read_only("on");
    check_refused(conn);
    if (fork() == 0) {
        check_next_is_lost(conn);
        return;
    }
    CHECK(wait(&status) > 0);
    CHECK_INT(status, 0);
    PQclear(PQexec(conn, UNSENT));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQfinish(conn);
}

/* The server is a standby, and this promotes it. */
static void a_promoted_standby(void)
{
    PGconn *standby = connect_with("target_session_attrs=standby");
    PGconn *read_only = connect_with("target_session_attrs=read-only");
    PGconn *either = connect_with("target_session_attrs=prefer-standby");

    check_refused(standby);
    EXEC(standby, "SELECT 1");
    EXEC(either, "SELECT pg_promote()");
    EXEC(standby, "SELECT 1");
    check_next_is_lost(standby);
    EXEC(read_only, "SELECT 1");
    check_next_is_lost(read_only);
    EXEC(either, WRITE);
    PQfinish(either);
}

SCENARIOS(SCENARIO(after_a_refused_write), SCENARIO(a_transaction_ends_as_it_would_have),
          SCENARIO(in_an_event_loop), SCENARIO(an_event_loop_that_is_read_only_by_choice),
          SCENARIO(in_a_pipeline),
          SCENARIO(the_programs_own_setting_is_no_demotion), SCENARIO(other_sessions_are_kept),
          SCENARIO(a_demotion_that_was_undone), SCENARIO(in_a_forked_child),
          SCENARIO(read_only_by_choice), SCENARIO(a_promoted_standby))
