/* Traffic over TLS or GSSAPI: record boundaries, full sockets, broken connections and memory. */

#include "support/test.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static char *letters(size_t length)
{
    char *text = malloc(length + 1);

    for (size_t i = 0; i < length; i++)
        text[i] = 'a' + random_below(26);
    text[length] = '\0';
    return text;
}

/* A socket that fills in the middle of a record once gave "SSL error: bad length". */
static void pipeline_into_a_full_socket(void)
{
    enum { QUERIES = 40, SIZE = 60000 };
    PGconn *conn = connect_to_server();
    char *text = letters(SIZE + QUERIES);
    int small = 50000, received = 0, stalls = 0;

    CHECK_INT(setsockopt(PQsocket(conn), SOL_SOCKET, SO_SNDBUF, &small, sizeof small), 0);
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK(PQenterPipelineMode(conn));
    for (int i = 0; i < QUERIES; i++) {
        const char *value = text + i;
        CHECK(PQsendQueryParams(conn, "SELECT $1::text", 1, NULL, &value, NULL, NULL, 0));
        CHECK(i % 3 ? PQsendPipelineSync(conn) : PQpipelineSync(conn));
    }
    while (received < QUERIES) {
        int unsent = PQflush(conn);
        CHECK(unsent >= 0);
        stalls += unsent;
        if (PQisBusy(conn)) {
            wait_for_socket(conn, unsent ? POLLIN | POLLOUT : POLLIN);
            CHECK(PQconsumeInput(conn));
            continue;
        }
        PGresult *result = PQgetResult(conn);
        if (result && PQresultStatus(result) != PGRES_PIPELINE_SYNC)
            CHECK(strcmp(PQgetvalue(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 0),
                         text + received++) == 0);
        PQclear(result);
    }
    CHECK(stalls > 0);
    free(text);
    PQfinish(conn);
}

static PGresult *result_after_polling(PGconn *conn)
{
    while (PQisBusy(conn)) {
        struct pollfd socket = {.fd = PQsocket(conn), .events = POLLIN};
        if (poll(&socket, 1, 10000) != 1)
            FAIL("the rest of the reply is hidden from poll()");
        CHECK(PQconsumeInput(conn));
    }
    return PQgetResult(conn);
}

/* The arguments are the sizes of the replies. */
static void poll_before_each_read(void)
{
    PGconn *conn = connect_to_server();

    for (int i = 0; i < argument_count(); i++) {
        char query[64];
        snprintf(query, sizeof query, "SELECT repeat('x', %ld)", number_argument(i));
        CHECK(PQsendQuery(conn, query));
        PGresult *result = CHECK_STATUS(result_after_polling(conn), PGRES_TUPLES_OK);
        CHECK_INT(strspn(PQgetvalue(result, 0, 0), "x"), number_argument(i));
        PQclear(result);
        CHECK(result_after_polling(conn) == NULL);
    }
    PQfinish(conn);
}

static void large_values(void)
{
    const size_t sizes[] = {16383, 16384, 16385, 65536, 131072, 131073, 3000000};
    PGconn *conn = connect_to_server();

    for (size_t i = 0; i < LENGTH(sizes); i++) {
        char *value = letters(sizes[i]);
        const char *values[] = {value, "between", value};
        PGresult *result = PQexecParams(conn, "SELECT $1::text, $2::text, $3::text", 3, NULL,
                                        values, NULL, NULL, 0);
        CHECK_STATUS(result, PGRES_TUPLES_OK);
        for (int column = 0; column < 3; column++)
            CHECK(strcmp(PQgetvalue(result, 0, column), values[column]) == 0);
        PQclear(result);
        free(value);
    }
    PQfinish(conn);
}

static void lose_the_connection(void)
{
    PGconn *conn = connect_to_server();

    PQclear(CHECK_STATUS(PQexec(conn, argument(0)), PGRES_FATAL_ERROR));
    SHOW_STR(PQerrorMessage(conn));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK_INT(PQsslInUse(conn), 0);
    PQfinish(conn);
}

static void *sleep_on_the_server(void *conn)
{
    PQexec(conn, "SELECT pg_sleep(5)");
    return NULL;
}

static void cancel_a_thread(void)
{
    PGconn *conn = connect_to_server();
    pthread_t thread;
    void *outcome;

    CHECK_INT(pthread_create(&thread, NULL, sleep_on_the_server, conn), 0);
    CHECK_INT(pthread_cancel(thread), 0);
    CHECK_INT(pthread_join(thread, &outcome), 0);
    CHECK(outcome == PTHREAD_CANCELED);
    PQfinish(conn);
}

static void *connect_often(void *unused)
{
    for (int i = 0; i < 5; i++)
        PQfinish(connect_with("sslmode=verify-full sslrootcert=root.crt"));
    return unused;
}

static void connect_from_threads(void)
{
    pthread_t threads[4];

    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_create(&threads[i], NULL, connect_often, NULL), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
}

static size_t bytes_in_use(void)
{
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static void idle_footprint(void)
{
    PGconn *conns[9];
    size_t before = 0;

    for (size_t i = 0; i < LENGTH(conns); i++) {
        /* The first connection pays for the cipher library's own tables. */
        before = i == 1 ? bytes_in_use() : before;
        conns[i] = connect_to_server();
        EXEC(conns[i], "SELECT repeat('x', 100) FROM generate_series(1, 10000)");
    }
    printf("%zu\n", (bytes_in_use() - before) / (LENGTH(conns) - 1));
    for (size_t i = 0; i < LENGTH(conns); i++)
        PQfinish(conns[i]);
}

static bool counting;
static int sends, receives, ciphertext_length;
static unsigned char ciphertext[2000000];

ssize_t send(int socket, const void *bytes, size_t length, int flags)
{
    ssize_t sent = syscall(SYS_sendto, socket, bytes, length, flags, NULL, 0);

    if (counting && sent > 0) {
        CHECK(ciphertext_length + sent <= (ssize_t) sizeof ciphertext);
        memcpy(ciphertext + ciphertext_length, bytes, sent);
        ciphertext_length += sent;
        sends++;
    }
    return sent;
}

ssize_t recv(int socket, void *bytes, size_t length, int flags)
{
    ssize_t received = syscall(SYS_recvfrom, socket, bytes, length, flags, NULL, NULL);

    if (counting && received > 0)
        receives++;
    return received;
}

/* Prints the records and writes of a request of just under 1 MiB, in several parts. */
static void count_writes(void)
{
    PGconn *conn = connect_to_server();
    char *value = letters(262000);
    const char *values[] = {value, value, value, value};

    counting = true;
    PQclear(CHECK_STATUS(PQexecParams(conn, "SELECT length($1 || $2 || $3 || $4)", 4, NULL, values,
                                      NULL, NULL, 0),
                         PGRES_TUPLES_OK));
    /* Either kind of header ends in the length of what follows. */
    int records = 0, header = PQsslInUse(conn) ? 5 : 4;
    for (int at = header; at < ciphertext_length; records++)
        at += header + (ciphertext[at - 2] << 8 | ciphertext[at - 1]);
    printf("%d %d\n", records, sends);
    free(value);
    PQfinish(conn);
}

/* Prints the reads of a reply of several records that has arrived beforehand. */
static void count_reads(void)
{
    static char arrived[40000];
    PGconn *conn = connect_to_server();

    CHECK(PQsendQuery(conn, "SELECT repeat('x', 40000)"));
    while (recv(PQsocket(conn), arrived, sizeof arrived, MSG_PEEK) < (ssize_t) sizeof arrived)
        usleep(1000);
    counting = true;
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_TUPLES_OK));
    printf("%d\n", receives);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(pipeline_into_a_full_socket), SCENARIO(poll_before_each_read),
          SCENARIO(large_values), SCENARIO(lose_the_connection), SCENARIO(cancel_a_thread),
          SCENARIO(connect_from_threads), SCENARIO(idle_footprint), SCENARIO(count_writes),
          SCENARIO(count_reads))
