#include "common.h"

#include <poll.h>
#include <sys/wait.h>

char huge[16 << 20];

void check_timed_out(const char *file, int line, PGconn *conn, double start)
{
    double waited = now() - start;

    check_contains(file, line, "the error", PQerrorMessage(conn),
                   "could not receive data from server: Connection timed out\n"
                   "\tThe server was silent for 1s, the limit set by OXIPQ_REPLY_TIMEOUT");
    check_int(file, line, "PQstatus", PQstatus(conn), CONNECTION_BAD);
    check_int(file, line, "PQsocket", PQsocket(conn), -1);
    if (waited < LIMIT || waited > LATEST)
        fail_at(file, line, "timed out after %.2f s", waited);
}

void check_cancelled(const char *file, int line, PGresult *result, double start)
{
    double waited = now() - start;

    check_status(file, line, result, PGRES_FATAL_ERROR);
    check_contains(file, line, "the error", PQresultErrorMessage(result),
                   "\nHINT:  The command ran for 1s, the limit set by OXIPQ_QUERY_TIMEOUT");
    check_error(result, "57014");
    if (waited < LIMIT)
        fail_at(file, line, "cancelled after %.2f s", waited);
}

bool await_by_polling(PGconn *conn)
{
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        if (!PQconsumeInput(conn))
            return false;
    }
    return true;
}

void await_child(pid_t child)
{
    int status;

    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);
}

long ask_number(PGconn *conn, const char *sql)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_TUPLES_OK);
    long number = atol(PQgetvalue(result, 0, 0));

    PQclear(result);
    return number;
}

double frozen_at(PGconn *conn)
{
    freeze(conn);
    return now();
}

void drop(PGresult *result, ExecStatusType status)
{
    PQclear(CHECK_STATUS(result, status));
}

void drop_only(PGconn *conn, ExecStatusType status)
{
    drop(PQgetResult(conn), status);
    EXPECT_NULL(conn);
}

void begin_copy_in(PGconn *conn)
{
    EXEC(conn, "CREATE TEMP TABLE sink (line text)");
    drop(PQexecParams(conn, "COPY sink FROM STDIN", 0, NULL, NULL, NULL, NULL, 0), PGRES_COPY_IN);
}

int send_huge(PGconn *conn, int length)
{
    const char *value = huge;
    int binary = 1;

    return PQsendQueryParams(conn, "SELECT length($1::bytea)", 1, NULL, &value, &length, &binary, 0);
}

void simple_query(PGconn *conn)
{
    double start = frozen_at(conn);
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_FATAL_ERROR);

    CHECK_TIMED_OUT(conn, start);
    CHECK_STR(PQresultErrorMessage(result), PQerrorMessage(conn));
    PQclear(result);
    CHECK_INT(PQsendQuery(conn, "SELECT 1"), 0);
}
