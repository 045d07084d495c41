/* The trace of every kind of message. */

#include <poll.h>
#include <regex.h>

#include "support/test.h"

static void drain(PGconn *conn)
{
    for (PGresult *result; (result = PQgetResult(conn));)
        PQclear(result);
}

static void expect(PGresult *result, ExecStatusType status)
{
    PQclear(CHECK_STATUS(result, status));
}

static void queries(void)
{
    const char *values[] = {"it's \"\\\n\xc3\xa9", NULL, "\0\0\0\7"};
    PGconn *conn = connect_to_server();
    start_trace(conn);

    expect(PQexec(conn, ""), PGRES_EMPTY_QUERY);
    expect(PQexec(conn, "SELECT 1/0"), PGRES_FATAL_ERROR);
    EXEC(conn, "SET application_name = traced; DO $$BEGIN RAISE NOTICE 'hi'; END$$");
    EXEC(conn, "LISTEN channel; NOTIFY channel, 'payload'");
    expect(PQprepare(conn, "s", "SELECT $1::text, $2::text, $3", 3, (Oid[]) {0, 0, 23}),
           PGRES_COMMAND_OK);
    expect(PQdescribePrepared(conn, "s"), PGRES_COMMAND_OK);
    expect(PQexecPrepared(conn, "s", 3, values, (int[]) {0, 0, 4}, (int[]) {0, 0, 1}, 1),
           PGRES_TUPLES_OK);
    expect(PQclosePrepared(conn, "s"), PGRES_COMMAND_OK);
    expect(PQexecParams(conn, "BEGIN", 0, NULL, NULL, NULL, NULL, 0), PGRES_COMMAND_OK);
    CHECK(PQsendFlushRequest(conn));
    PQfinish(conn);
}

static void copying(void)
{
    PGconn *conn = connect_to_server();
    EXEC(conn, "CREATE TEMP TABLE t (a int, b text)");
    start_trace(conn);

    for (int fails = 0; fails < 2; fails++) {
        expect(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN);
        CHECK_INT(PQputCopyData(conn, "1\tone\n", 6), 1);
        CHECK_INT(PQputCopyEnd(conn, fails ? "no more" : NULL), 1);
        drain(conn);
    }
    PQsetTraceFlags(conn, PQTRACE_SUPPRESS_TIMESTAMPS);
    expect(PQexec(conn, "COPY t TO STDOUT (FORMAT binary)"), PGRES_COPY_OUT);
    for (char *row; PQgetCopyData(conn, &row, 0) > 0;)
        PQfreemem(row);
    drain(conn);
    PQfinish(conn);
}

static void function_call(void)
{
    enum { INT4PL = 177 };
    PQArgBlock arguments[] = {{.len = 4, .isint = 1, .u.integer = 40},
                              {.len = 4, .isint = 1, .u.integer = 2}};
    PGconn *conn = connect_to_server();
    int sum, length;
    start_trace(conn);

    expect(PQfn(conn, INT4PL, &sum, &length, 1, arguments, 2), PGRES_COMMAND_OK);
    CHECK_INT(sum, 42);
    arguments[1].len = -1;
    expect(PQfn(conn, INT4PL, &sum, &length, 1, arguments, 2), PGRES_COMMAND_OK);
    CHECK_INT(length, -1);
    PQfinish(conn);
}

static void timestamps(void)
{
    PGconn *conn = connect_to_server();
    char *text;
    size_t size;
    FILE *trace = open_memstream(&text, &size);
    regex_t line;

    PQtrace(conn, trace);
    EXEC(conn, "BEGIN");
    PQuntrace(conn);
    CHECK_INT(regcomp(&line,
        "^(2[0-9]{3}(-[0-9]{2}){2} [0-9]{2}(:[0-9]{2}){2}\\.[0-9]{6}\t[FB]\t[^\n]+\n){3}$",
        REG_EXTENDED), 0);
    CHECK_INT(regexec(&line, text, 0, NULL, 0), 0);
    regfree(&line);
    PQfinish(conn);
    fclose(trace);
    free(text);
}

/* Traces a whole connection attempt, with the flags given, and then the command given, if any. */
static void from_the_start(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PQtrace(conn, stdout);
    PQsetTraceFlags(conn, number_argument(0));

    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        status = PQconnectPoll(conn);
    }
    CHECK_INT(status, PGRES_POLLING_OK);
    if (argument_count() > 1)
        PQclear(PQexec(conn, argument(1)));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(queries), SCENARIO(copying), SCENARIO(function_call), SCENARIO(timestamps),
          SCENARIO(from_the_start))
