/* Bytes that stock would have written do not wait long, and a fast producer's writes stay large. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"

#include <unistd.h>

enum { KB = 1024 };

static char row[1000];
static bool is_copy;
static long offered, written, written_in_large_pieces;

static ssize_t count_write(int fd, const struct iovec *parts, size_t count)
{
    ssize_t length = real_write(fd, parts, count), size = 0;

    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (length > 0) {
        written += length;
        written_in_large_pieces += size >= 56 * KB ? length : 0;
    }
    return length;
}

/* The first argument is "copy" or "pipeline", and the second says whether to block. */
static PGconn *start(void)
{
    PGconn *conn = connect_to_server();

    is_copy = !strcmp(argument(0), "copy");
    memset(row, 'x', sizeof row - 1);
    CHECK_INT(PQsetnonblocking(conn, !strcmp(argument(1), "nonblocking")), 0);
    EXEC(conn, "CREATE TEMP TABLE t (line text)");
    if (is_copy)
        PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN));
    else
        enter_pipeline(conn);
    intercept(PQsocket(conn), (Hooks){.write = count_write});
    return conn;
}

static void feed(PGconn *conn, int rows)
{
    for (int i = 0; i < rows; i++) {
        if (is_copy)
            CHECK_INT(PQputCopyData(conn, row, sizeof row - 1), 1);
        else
            SEND(conn, "SELECT length($1)", row);
        offered += sizeof row - 1;
    }
}

static void little_is_held_back(void)
{
    PGconn *conn = start();

    for (int i = 0; i < 18; i++) {
        feed(conn, 1);
        CHECK(offered - written < 8 * KB);
        usleep(5000);
    }
    /* What a burst leaves behind goes with the next call after a pause. */
    for (int call = 0; call < 2; call++) {
        feed(conn, 30);
        usleep(30000);
        if (call == 0)
            feed(conn, 1);
        else
            CHECK(PQconsumeInput(conn));
        CHECK(offered - written < 8 * KB);
    }
    PQfinish(conn);
}

static void a_trickle_after_a_burst(void)
{
    for (int rows = 9; rows < 130; rows += 9) {
        PGconn *conn = start();

        offered = written = 0;
        feed(conn, rows);
        usleep(30000);
        /* Each of these takes 8 bytes on the wire. */
        for (int i = 0; i < KB / 8; i++)
            CHECK_INT(PQputCopyData(conn, "ab\n", 3), 1);
        CHECK(offered - written < 8 * KB);
        PQfinish(conn);
    }
}

static void a_fast_producer_writes_large_pieces(void)
{
    PGconn *conn = start();

    /* A slow start must not spoil what follows. */
    feed(conn, 10);
    usleep(30000);
    feed(conn, 3000);
    /* A write is short whenever the scheduler has held this process up. */
    CHECK(written_in_large_pieces > written / 2);
    PQfinish(conn);
}

static void a_transaction_survives_its_idle_timeout(void)
{
    enum { COMMANDS = 26 };
    PGconn *conn = connect_to_server();

    memset(row, 'x', sizeof row - 1);
    EXEC(conn, "SET idle_in_transaction_session_timeout = '1s'; BEGIN");
    enter_pipeline(conn);
    for (int i = 0; i < COMMANDS; i++) {
        feed(conn, 1);
        CHECK(PQsendPipelineSync(conn));
        usleep(50000);
    }
    for (int i = 0; i < COMMANDS; i++) {
        EXPECT_VALUE(conn, "999");
        EXPECT_SYNC(conn);
    }
    finish_pipeline(conn);
}

SCENARIOS(SCENARIO(little_is_held_back), SCENARIO(a_fast_producer_writes_large_pieces),
          SCENARIO(a_trickle_after_a_burst), SCENARIO(a_transaction_survives_its_idle_timeout))
