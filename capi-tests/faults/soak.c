/*
 * A long mixed workload, under which memory and descriptors stay flat. The argument is the number
 * of operations: statements, rows of a COPY and calls. Link with tour.c and intercept/heap.c.
 */

#include "support/intercept/heap.h"
#include "support/pipeline.h"
#include "tour.h"

#include <malloc.h>
#include <sys/socket.h>

enum { STATEMENTS = 1000, COPY_ROWS = 400, CALLS = 200, ROUNDS_PER_CONNECTION = 5 };
enum { ROUND = STATEMENTS + 2 * COPY_ROWS + CALLS };

static char text[300000];
static long notices;

static void count_notice(void *unused, const char *message)
{
    (void) unused, (void) message;
    notices++;
}

static void set_up(PGconn *conn)
{
    PQsetNoticeProcessor(conn, count_notice, NULL);
    EXEC(conn, "CREATE TEMP TABLE t(a text); LISTEN soak");
    PQclear(CHECK_STATUS(PQprepare(conn, "echo", "SELECT $1::text", 0, NULL), PGRES_COMMAND_OK));
}

static const char *text_of_length(size_t length)
{
    return text + sizeof text - 1 - length;
}

static void run_pipeline(PGconn *conn)
{
    size_t lengths[STATEMENTS];

    CHECK(PQenterPipelineMode(conn));
    for (int i = 0; i < STATEMENTS; i++) {
        const char *value = text_of_length(lengths[i] = random_below(i ? 100 : sizeof text));

        CHECK(PQsendQueryPrepared(conn, "echo", 1, &value, NULL, NULL, i % 2));
    }
    SEND(conn, "SELECT absent");
    SEND(conn, "SELECT 'skipped'");
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < STATEMENTS; i++) {
        PGresult *result = NEXT(conn, PGRES_TUPLES_OK);

        CHECK_INT(PQgetlength(result, 0, 0), lengths[i]);
        PQclear(result);
        EXPECT_NULL(conn);
    }
    PQclear(NEXT(conn, PGRES_FATAL_ERROR));
    EXPECT_NULL(conn);
    PQclear(NEXT(conn, PGRES_PIPELINE_ABORTED));
    EXPECT_NULL(conn);
    PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    CHECK(PQexitPipelineMode(conn));
}

static void run_copies(PGconn *conn)
{
    int rows = 0;

    PQclear(CHECK_STATUS(PQexec(conn, "DELETE FROM t; COPY t FROM STDIN"), PGRES_COPY_IN));
    for (int i = 0; i < COPY_ROWS; i++)
        CHECK_INT(PQputCopyData(conn, "row\n", 4), 1);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PQclear(CHECK_STATUS(PQexec(conn, "COPY t TO STDOUT"), PGRES_COPY_OUT));
    for (char *row; PQgetCopyData(conn, &row, 0) > 0; rows++)
        PQfreemem(row);
    CHECK_INT(rows, COPY_ROWS);
    PQclear(NEXT(conn, PGRES_COMMAND_OK));
    EXPECT_NULL(conn);
}

static void run_calls(PGconn *conn)
{
    long heard = notices;

    CHECK(PQsendQuery(conn, "SELECT a FROM t") && PQsetChunkedRowsMode(conn, 4));
    for (PGresult *rows; (rows = PQgetResult(conn)); PQclear(rows)) {
        PQclear(PQcopyResult(rows, PG_COPYRES_TUPLES));
        PQfreemem(PQescapeLiteral(conn, text, random_below(1000)));
    }

    EXEC(conn, "NOTIFY soak; DO $$BEGIN RAISE NOTICE 'noise'; END$$; SET application_name = 'a'");
    CHECK_INT(notices, heard + 1);
    PGnotify *notification = PQnotifies(conn);
    CHECK(notification);
    PQfreemem(notification);
}

/* In turn: a new object, a reset, and a reset after the connection was lost. */
static PGconn *reconnect(PGconn *conn, long turn)
{
    if (turn % 3 == 0) {
        PQfinish(conn);
        conn = connect_to_server();
    } else {
        if (turn % 3 == 2) {
            shutdown(PQsocket(conn), SHUT_RDWR);
            PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_FATAL_ERROR));
        }
        PQreset(conn);
    }
    set_up(conn);
    return conn;
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

int main(int argc, char **argv)
{
    /* Less than a byte for each operation. It allows for buffers at rest and malloc's caches. */
    const size_t slack = 256 * 1024;
    long rounds = argc > 1 ? atol(argv[1]) / ROUND : 0, warm = 3 * ROUNDS_PER_CONNECTION;
    size_t heap = 0;
    long blocks = 0;
    int descriptors = 0;
    PGconn *conn = NULL;

    CHECK(rounds > warm);
    memset(text, 'x', sizeof text - 1);
    for (long round = 0; round < rounds; round++) {
        if (round % ROUNDS_PER_CONNECTION == 0)
            conn = reconnect(conn, round / ROUNDS_PER_CONNECTION);
        run_pipeline(conn);
        run_copies(conn);
        run_calls(conn);
        if (round == warm) {
            heap = heap_in_use();
            blocks = live_blocks();
            descriptors = open_descriptors();
        } else if (round > warm) {
            CHECK_INT(open_descriptors(), descriptors);
            CHECK(live_blocks() <= blocks + 10);
            if (heap_in_use() > heap + slack)
                FAIL("the heap grew from %zu to %zu by round %ld", heap, heap_in_use(), round);
        }
    }
    PQfinish(conn);
    return 0;
}
