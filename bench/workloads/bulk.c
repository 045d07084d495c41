/* Large results, COPY and large parameters. */

#include "workloads.h"

#include <sys/prctl.h>

/* Too large for a gap in the heap, and too small for a mapping of its own. */
enum { PIN_SIZE = 64 * 1024 };

static char sql[4096];

const char *rows_query(long rows, long columns, long width)
{
    int at = sprintf(sql, "/*rows %ld %ld %ld*/ SELECT v", rows, columns, width);

    for (int column = 1; column < columns; column++)
        at += sprintf(sql + at, ",v");
    sprintf(sql + at, " FROM (SELECT repeat('x', %ld) v, generate_series(1, %ld)) s", width, rows);
    return sql;
}

/* The replay server says in the command tag what it received. */
static PGresult *note_receipt(PGresult *result)
{
    const char *count = result ? strchr(PQcmdStatus(result), ' ') : NULL;

    CHECK(count);
    checksum += strtoul(count, NULL, 10);
    return result;
}

/* ROWS COLUMNS WIDTH TIMES: whole results. */
void rows(void)
{
    const char *query = rows_query(arg[0], arg[1], arg[2]);

    for (long i = 0; i < arg[3]; i++)
        consume(PQexec(conn, query), PGRES_TUPLES_OK);
}

/* As `rows`, in a process whose timers may fire 50 ms late, as under systemd's TimerSlackNSec. */
void rows_with_timer_slack(void)
{
    CHECK(prctl(PR_SET_TIMERSLACK, 50 * 1000 * 1000L, 0, 0, 0) == 0);
    rows();
}

/*
 * As `rows`, but a small block that outlives the first result pins the top of the heap, as in most
 * real programs. So malloc recycles its pages instead of returning them.
 */
void rows_on_pinned_heap(void)
{
    PGresult *first = PQexec(conn, rows_query(arg[0], arg[1], arg[2]));
    char *pin = text_of(PIN_SIZE);

    consume(first, PGRES_TUPLES_OK);
    rows();
    free(pin);
}

/* ROWS COLUMNS WIDTH: one result, a row at a time. */
void single_row(void)
{
    CHECK(PQsendQuery(conn, rows_query(arg[0], arg[1], arg[2])) && PQsetSingleRowMode(conn));
    for (PGresult *result; (result = PQgetResult(conn));)
        consume(result, PQntuples(result) ? PGRES_SINGLE_TUPLE : PGRES_TUPLES_OK);
}

/* ROWS A B: rows of alternately A and B bytes. */
void copy_out(void)
{
    char *row;
    int length;

    sprintf(sql,
            "/*out %1$ld %2$ld %3$ld*/ COPY (SELECT CASE i %% 2 WHEN 1 THEN repeat('x', %2$ld)"
            " ELSE repeat('x', %3$ld) END FROM (SELECT generate_series(1, %1$ld) i) s)"
            " TO STDOUT BINARY",
            arg[0], arg[1], arg[2]);
    consume(PQexec(conn, sql), PGRES_COPY_OUT);
    while ((length = PQgetCopyData(conn, &row, 0)) > 0) {
        note(row, length);
        PQfreemem(row);
    }
    CHECK(length == -1);
    consume(PQgetResult(conn), PGRES_COMMAND_OK);
    CHECK(!PQgetResult(conn));
}

/* ROWS A B: likewise. A real server parses the rows and stores none. */
void copy_in(void)
{
    char *row[2] = {text_of(arg[1]), text_of(arg[2])};

    row[0][arg[1] - 1] = row[1][arg[2] - 1] = '\n';
    run_command("CREATE TEMP TABLE sink (v text)");
    consume(PQexec(conn, "/*in*/ COPY sink FROM STDIN WHERE false"), PGRES_COPY_IN);
    for (long i = 0; i < arg[0]; i++)
        CHECK(PQputCopyData(conn, row[i % 2], arg[1 + i % 2]) == 1);
    CHECK(PQputCopyEnd(conn, NULL) == 1);
    consume(note_receipt(PQgetResult(conn)), PGRES_COMMAND_OK);
    CHECK(!PQgetResult(conn));
}

/* BYTES TIMES: one large binary parameter. */
void big_parameter(void)
{
    const char *query = "SELECT length($1::bytea), 7", *value = text_of(arg[0]);
    int length = arg[0], binary = 1;

    for (long i = 0; i < arg[1]; i++) {
        PGresult *result = PQexecParams(conn, query, 1, NULL, &value, &length, &binary, 0);

        consume(note_receipt(result), PGRES_TUPLES_OK);
    }
}
