/* Functions that only read a connection may run in several threads at once. */

#include "support/test.h"

#include <libpq-events.h>
#include <malloc.h>
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 500 };

static PGconn *conn;
static char *expected;
static pthread_barrier_t start;

static int accept_event(PGEventId id, void *info, void *pass_through)
{
    (void) id, (void) info, (void) pass_through;
    return 1;
}

/* All that the getters say, in a string to free. */
static char *describe(void)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    CHECK(out);
    fprintf(out, "%s %s %s %s %s %s %s\n", PQdb(conn), PQuser(conn), PQpass(conn), PQhost(conn),
            PQhostaddr(conn), PQport(conn), PQoptions(conn));
    fprintf(out, "%d %d %d %d %d %d\n", PQstatus(conn), PQtransactionStatus(conn),
            PQpipelineStatus(conn), PQisnonblocking(conn), PQsocket(conn), PQbackendPID(conn));
    fprintf(out, "%d %d %d %d\n", PQprotocolVersion(conn), PQfullProtocolVersion(conn),
            PQserverVersion(conn), PQclientEncoding(conn));
    fprintf(out, "%d %d %d %d %p\n", PQconnectionNeedsPassword(conn),
            PQconnectionUsedPassword(conn), PQconnectionUsedGSSAPI(conn), PQgssEncInUse(conn),
            PQgetgssctx(conn));
    fprintf(out, "%d %p %p\n", PQsslInUse(conn), PQgetssl(conn),
            PQinstanceData(conn, accept_event));
    if (PQsslInUse(conn))
        fprintf(out, "%s %s\n", PQsslAttribute(conn, "cipher"), PQsslAttribute(conn, "protocol"));
    fprintf(out, "%s %s", PQparameterStatus(conn, "server_encoding"), PQerrorMessage(conn));

    PQconninfoOption *options = PQconninfo(conn);
    CHECK(options);
    for (PQconninfoOption *option = options; option->keyword; option++)
        fprintf(out, "%s=%s ", option->keyword, option->val ? option->val : "");
    PQconninfoFree(options);

    PGresult *error = PQmakeEmptyPGresult(conn, PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQresultErrorMessage(error), "division by zero");
    PQclear(error);

    PGcancel *cancel = PQgetCancel(conn);
    CHECK(cancel);
    PQfreeCancel(cancel);

    PGcancelConn *request = PQcancelCreate(conn);
    CHECK_INT(PQcancelStatus(request), CONNECTION_ALLOCATED);
    PQcancelFinish(request);

    CHECK(!fclose(out));
    return text;
}

static void *read_repeatedly(void *unused)
{
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        char *seen = describe();
        CHECK_STR(seen, expected);
        free(seen);
    }
    return unused;
}

static void getters_change_nothing(void)
{
    pthread_t threads[THREADS];

    conn = connect_to_server();
    CHECK(PQregisterEventProc(conn, accept_event, "reader", NULL));
    CHECK(PQsetInstanceData(conn, accept_event, &start));
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1/0"), PGRES_FATAL_ERROR));
    SHOW_INT(PQsslInUse(conn));

    /* A getter that writes to the connection is caught here even if no thread trips over it. */
    size_t size = malloc_usable_size(conn);
    void *before = malloc(size);
    CHECK(before);
    memcpy(before, conn, size);

    expected = describe();
    CHECK(!pthread_barrier_init(&start, NULL, THREADS));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, read_repeatedly, NULL));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
    CHECK(!memcmp(before, conn, size));

    EXEC(conn, "SELECT 1");
    free(before);
    free(expected);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(getters_change_nothing))
