/* COPY in, out and both, through the current calls and the line-based ones. */

#include <poll.h>

#include "support/pipeline.h"

static PGconn *connect_with_table(void)
{
    PGconn *conn = connect_to_server();
    EXEC(conn, "CREATE TEMP TABLE t (n int, v text)");
    return conn;
}

static void begin_copy(PGconn *conn, const char *sql, ExecStatusType status)
{
    print_and_clear(CHECK_STATUS(PQexec(conn, sql), status));
}

static void in_and_out(void)
{
    PGconn *conn = connect_with_table();
    char *row;
    start_trace(conn);
    CHECK(PQputCopyData(conn, "x", 1) == -1 && PQputCopyEnd(conn, NULL) == -1);
    CHECK(PQgetCopyData(conn, &row, 0) == -2 && PQendcopy(conn) == 1);
    SHOW_STR(PQerrorMessage(conn));

    begin_copy(conn, "COPY t FROM STDIN", PGRES_COPY_IN);
    CHECK(PQputCopyData(conn, "1\tone\n2\t", 8) == 1 && PQputCopyData(conn, "two\n", 4) == 1);
    CHECK(PQputCopyData(conn, NULL, 0) == 1 && PQputCopyData(conn, "ignored", -1) == 1);
    EXPECT(conn, PGRES_COPY_IN);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PGresult *result = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_STR(PQcmdTuples(result), "2");
    PQclear(result);
    EXPECT_NULL(conn);

    begin_copy(conn, "COPY t TO STDOUT", PGRES_COPY_OUT);
    CHECK_INT(PQgetCopyData(conn, &row, 0), 6);
    CHECK_STR(row, "1\tone\n");
    PQfreemem(row);
    CHECK_INT(PQgetCopyData(conn, &row, 0), 6);
    free(row);
    CHECK(PQgetCopyData(conn, &row, 0) == -1 && row == NULL);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
}

static void failures(void)
{
    PGconn *conn = connect_with_table();
    start_trace(conn);
    PQclear(CHECK_STATUS(PQexecParams(conn, "COPY t FROM STDIN BINARY", 0, NULL, NULL, NULL, NULL, 0),
                         PGRES_COPY_IN));
    CHECK_INT(PQputCopyEnd(conn, "changed my mind"), 1);
    EXPECT_ERROR(conn, "57014");

    begin_copy(conn, "COPY (SELECT 1 / (2 - generate_series(1, 3))) TO STDOUT", PGRES_COPY_OUT);
    char *row;
    CHECK_INT(PQgetCopyData(conn, &row, 0), 2);
    PQfreemem(row);
    CHECK_INT(PQgetCopyData(conn, &row, 0), -1);
    EXPECT_ERROR(conn, "22012");

    /* A new command ends a COPY that was left open. */
    begin_copy(conn, "COPY t FROM STDIN", PGRES_COPY_IN);
    begin_copy(conn, "COPY (SELECT generate_series(1, 3)) TO STDOUT BINARY", PGRES_COPY_OUT);
    EXEC(conn, "SELECT");
    SHOW_STR(PQerrorMessage(conn));
    PQfinish(conn);
}

static void lines(void)
{
    PGconn *conn = connect_with_table();
    char line[8];
    CHECK_INT(PQgetline(conn, line, sizeof line), EOF);
    CHECK_STR(PQerrorMessage(conn), "PQgetline: not doing text COPY OUT\n");
    CHECK_INT(PQgetlineAsync(conn, line, sizeof line), -1);

    begin_copy(conn, "COPY t FROM STDIN", PGRES_COPY_IN);
    CHECK(!PQputline(conn, "1\tone\n") && !PQputnbytes(conn, "2\ta longer one\nignored", 15));
    CHECK_INT(PQendcopy(conn), 0);

    begin_copy(conn, "COPY t TO STDOUT", PGRES_COPY_OUT);
    CHECK(PQgetline(conn, line, 2) == EOF && PQgetline(conn, NULL, 8) == EOF);
    CHECK(PQgetline(conn, line, sizeof line) == 0 && !strcmp(line, "1\tone"));
    CHECK(PQgetline(conn, line, sizeof line) == 1 && !strcmp(line, "2\ta lon"));
    CHECK(PQgetline(conn, line, sizeof line) == 1 && !strcmp(line, "ger one"));
    CHECK(PQgetline(conn, line, sizeof line) == 0 && !strcmp(line, ""));
    CHECK(PQgetline(conn, line, sizeof line) == 0 && !strcmp(line, "\\."));
    SHOW_INT(PQendcopy(conn));

    begin_copy(conn, "COPY t TO STDOUT", PGRES_COPY_OUT);
    int total = 0;
    for (int length; (length = PQgetlineAsync(conn, line, sizeof line)) >= 0; total += length)
        if (length > 0)
            print_bytes("part", line, length);
        else
            CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));
    CHECK_INT(total, 21);

    begin_copy(conn, "COPY t TO STDOUT BINARY", PGRES_COPY_OUT);
    CHECK_INT(PQgetline(conn, line, sizeof line), EOF);
    CHECK_INT(PQendcopy(conn), 0);

    begin_copy(conn, "COPY t FROM STDIN", PGRES_COPY_IN);
    CHECK(!PQputline(conn, "not a number\n"));
    CHECK_INT(PQendcopy(conn), 1);
    PQfinish(conn);
}

/* Stock goes on at the first row's offset in the second, which is past its end. */
static void rows_after_half_a_line(void)
{
    PGconn *conn = connect_to_server();
    char line[8], *row;
    begin_copy(conn, "COPY (VALUES ('a long line'), ('end')) TO STDOUT", PGRES_COPY_OUT);
    CHECK_INT(PQgetline(conn, line, sizeof line), 1);
    CHECK(PQgetCopyData(conn, &row, 0) > 0);
    CHECK_STR(row, "a long line\n");
    PQfreemem(row);
    CHECK_INT(PQgetline(conn, line, sizeof line), 0);
    CHECK_STR(line, "end");
    PQfinish(conn);
}

static int row_length(int n)
{
    return n % 4 == 0 ? 700000 + n : n % 4 == 1 ? 65536 + n : n;
}

/* Rows on both sides of the sizes from which they are sent and received in place. */
static void large_rows(void)
{
    static char buffer[800000];
    PGconn *conn = connect_with_table();
    for (int nonblocking = 0; nonblocking <= 1; nonblocking++) {
        EXEC(conn, "TRUNCATE t");
        CHECK_INT(PQsetnonblocking(conn, nonblocking), 0);
        begin_copy(conn, "COPY t (v) FROM STDIN", PGRES_COPY_IN);
        for (int n = 0; n < 26; n++) {
            memset(buffer, 'a' + n, row_length(n));
            buffer[row_length(n)] = '\n';
            CHECK_INT(PQputCopyData(conn, buffer, row_length(n) + 1), 1);
        }
        CHECK_INT(PQputCopyEnd(conn, NULL), 1);
        EXPECT_ONLY(conn, PGRES_COMMAND_OK);

        begin_copy(conn, "COPY t (v) TO STDOUT", PGRES_COPY_OUT);
        char *row;
        int n = 0;
        for (int length; (length = PQgetCopyData(conn, &row, nonblocking)) != -1;) {
            if (length == 0) {
                CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));
                /* These parse too, and must leave a row that is now whole. */
                CHECK(!PQisBusy(conn) && !PQnotifies(conn));
                continue;
            }
            const char letter[] = {'a' + n, 0};
            CHECK_INT(length, row_length(n) + 1);
            CHECK_INT(strspn(row, letter), length - 1);
            CHECK_STR(row + length - 1, "\n");
            PQfreemem(row);
            n++;
        }
        CHECK_INT(n, 26);
        EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    }

    CHECK_INT(PQsetnonblocking(conn, 0), 0);
    begin_copy(conn, "COPY t (v) TO STDOUT", PGRES_COPY_OUT);
    for (int n = 0; n < 26; n++) {
        CHECK_INT(PQgetline(conn, buffer, sizeof buffer), 0);
        CHECK(strlen(buffer) == (size_t) row_length(n) && buffer[0] == 'a' + n);
    }
    CHECK(PQgetline(conn, buffer, sizeof buffer) == 0 && !strcmp(buffer, "\\."));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
}

static void both(void)
{
    PGconn *conn = connect_with("replication=true");
    PGresult *system = CHECK_STATUS(PQexec(conn, "IDENTIFY_SYSTEM"), PGRES_TUPLES_OK);
    char command[80], *message;
    snprintf(command, sizeof command, "START_REPLICATION %s", PQgetvalue(system, 0, 2));
    PQclear(system);
    begin_copy(conn, command, PGRES_COPY_BOTH);
    CHECK(PQexec(conn, "IDENTIFY_SYSTEM") == NULL);
    CHECK_STR(PQerrorMessage(conn), "PQexec not allowed during COPY BOTH\n");

    /* A status update whose last byte asks for a keepalive in return. */
    char update[34] = {'r', [33] = 1};
    CHECK(PQputCopyData(conn, update, sizeof update) == 1 && PQflush(conn) == 0);
    for (bool is_keepalive = false; !is_keepalive; PQfreemem(message)) {
        CHECK(PQgetCopyData(conn, &message, 0) > 0);
        is_keepalive = message[0] == 'k';
    }
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    CHECK_INT(PQputCopyData(conn, update, sizeof update), -1);
    EXPECT(conn, PGRES_COPY_OUT);
    while (PQgetCopyData(conn, &message, 0) > 0)
        PQfreemem(message);
    EXPECT(conn, PGRES_COMMAND_OK);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(in_and_out), SCENARIO(failures), SCENARIO(lines), SCENARIO(large_rows),
          SCENARIO(both), SCENARIO(rows_after_half_a_line))
