/* A message over the server's limit is refused before any of it is sent. One at the limit is sent. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"
#include "support/usage.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

/* It counts a message's length field and body. */
#define LIMIT (1024 * MEGABYTE - 2)
/* What else the message holds. */
#define AROUND_QUERY 5
#define AROUND_STATEMENT 8
#define AROUND_PARAMETER 20
#define AROUND_COPY_DATA 4

/* A string of up to 2 GB, which is the same two megabytes mapped over and over. */
static const char *text_of_length(long length)
{
    enum { TILE = 2 * MEGABYTE, TILES = 1024 };
    static char *end;

    if (!end) {
        int tile = memfd_create("tile", 0), flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        CHECK_INT(ftruncate(tile, TILE), 0);
        memset(mmap(NULL, TILE, PROT_WRITE, MAP_SHARED, tile, 0), ' ', TILE);
        end = mmap(NULL, (size_t) TILE * TILES + 1, PROT_READ, flags, -1, 0);
        for (int i = 0; i < TILES; i++, end += TILE)
            CHECK(mmap(end, TILE, PROT_READ, MAP_SHARED | MAP_FIXED, tile, 0) == end);
        close(tile);
    }
    return end - length;
}

static long written;

/* The server would need a gigabyte to read these bytes, so they go nowhere. */
static ssize_t swallow(int fd, const struct iovec *parts, size_t count)
{
    long before = written;

    (void) fd;
    for (size_t i = 0; i < count; i++)
        written += parts[i].iov_len;
    return written - before;
}

/* An empty query goes in their place, so that there is a reply. */
static ssize_t swallow_query(int fd, const struct iovec *parts, size_t count)
{
    char empty[] = {'Q', 0, 0, 0, 5, 0};

    if (written == 0)
        CHECK_INT(real_write(fd, &(struct iovec){empty, sizeof empty}, 1), sizeof empty);
    return swallow(fd, parts, count);
}

static void expect_refusal(PGconn *conn, long long length)
{
    char message[200];

    sprintf(message, "message of %lld bytes was not sent, because the server accepts at most %ld\n",
            length, LIMIT);
    CHECK_CONTAINS(PQerrorMessage(conn), message);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
}

static void check_limit(PGresult *(*run)(PGconn *, long length), long around)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "BEGIN");
    CHECK(run(conn, LIMIT + 1 - around) == NULL);
    expect_refusal(conn, LIMIT + 1);
    EXEC(conn, "SELECT 1");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);

    intercept(PQsocket(conn), (Hooks){.write = swallow_query});
    PQclear(CHECK_STATUS(run(conn, LIMIT - around), PGRES_EMPTY_QUERY));
    CHECK(written > LIMIT);
    PQfinish(conn);
}

static PGresult *run_query(PGconn *conn, long length)
{
    return PQexec(conn, text_of_length(length));
}

static PGresult *run_statement(PGconn *conn, long length)
{
    return PQexecParams(conn, text_of_length(length), 0, NULL, NULL, NULL, NULL, 0);
}

static PGresult *run_parameter(PGconn *conn, long length)
{
    const char *value = text_of_length(length);
    int size = length, binary = 1;

    return PQexecParams(conn, "SELECT $1::bytea", 1, NULL, &value, &size, &binary, 0);
}

static void query_text(void)
{
    check_limit(run_query, AROUND_QUERY);
}

static void statement_text(void)
{
    check_limit(run_statement, AROUND_STATEMENT);
}

static void one_parameter(void)
{
    check_limit(run_parameter, AROUND_PARAMETER);
}

/* Their lengths add up to more than 32 bits hold, and the commands around them are not disturbed. */
static void many_parameters_in_a_pipeline(void)
{
    PGconn *conn = connect_to_server();
    const char *value = text_of_length(INT_MAX), *values[] = {value, value, value};
    int lengths[] = {INT_MAX, INT_MAX, 2}, formats[] = {1, 1, 1};

    enter_pipeline(conn);
    SEND(conn, "SELECT 'before'");
    CHECK(!PQsendQueryParams(conn, "SELECT $1, $2, $3", 3, NULL, values, lengths, formats, 0));
    expect_refusal(conn, (1LL << 32) + AROUND_PARAMETER + 2 * (2 + 4));
    SEND(conn, "SELECT 'after'");
    CHECK(PQpipelineSync(conn));
    EXPECT_VALUE(conn, "before");
    EXPECT_VALUE(conn, "after");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

static void copy_data(void)
{
    PGconn *conn = connect_to_server();
    int most = LIMIT - AROUND_COPY_DATA;

    EXEC(conn, "CREATE TEMP TABLE lines (line text)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY lines FROM STDIN"), PGRES_COPY_IN));
    CHECK_INT(PQputCopyData(conn, text_of_length(most + 1), most + 1), -1);
    expect_refusal(conn, LIMIT + 1);

    intercept(PQsocket(conn), (Hooks){.write = swallow});
    CHECK_INT(PQputCopyData(conn, text_of_length(most), most), 1);
    CHECK_INT(written, 1 + LIMIT);
    intercept(-1, (Hooks){0});

    CHECK_INT(PQputCopyData(conn, "line\n", 5), 1);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    PGresult *result = NEXT(conn, PGRES_COMMAND_OK);
    CHECK_STR(PQcmdTuples(result), "1");
    PQclear(result);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(query_text), SCENARIO(statement_text), SCENARIO(one_parameter),
          SCENARIO(many_parameters_in_a_pipeline), SCENARIO(copy_data))
