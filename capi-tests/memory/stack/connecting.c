/* The stack that connecting and cancelling take. Link with measure.c. */

#include "measure.h"
#include "support/test.h"

#include <poll.h>
#include <pthread.h>

static ConnStatusType expected_status(void)
{
    return getenv("IS_REFUSED") ? CONNECTION_BAD : CONNECTION_OK;
}

/* Says whether there is more to do, once the descriptor is ready for it. */
static bool await(int fd, PostgresPollingStatusType status)
{
    struct pollfd watched = {fd, status == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};

    if (status == PGRES_POLLING_OK || status == PGRES_POLLING_FAILED)
        return false;
    CHECK_INT(poll(&watched, 1, -1), 1);
    return true;
}

static void finish(PGconn *conn)
{
    if (PQstatus(conn) != expected_status())
        FAIL("unexpected outcome: %s", PQerrorMessage(conn));
    MEASURE(PQfinish(conn));
}

static PGconn *polled(PGconn *conn)
{
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    while (PQstatus(conn) != CONNECTION_BAD && await(PQsocket(conn), status))
        status = MEASURED(PQconnectPoll(conn));
    return conn;
}

static void cancel_every_way(PGconn *conn)
{
    PGcancelConn *request = MEASURED(PQcancelCreate(conn));
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    char message[256];

    CHECK(MEASURED(PQcancelBlocking(request)));
    MEASURE(PQcancelReset(request));
    CHECK(MEASURED(PQcancelStart(request)));
    while (await(MEASURED(PQcancelSocket(request)), status))
        status = MEASURED(PQcancelPoll(request));
    CHECK_INT(MEASURED(PQcancelStatus(request)), CONNECTION_OK);
    MEASURE(PQcancelErrorMessage(request));
    MEASURE(PQcancelFinish(request));

    PGcancel *old = MEASURED(PQgetCancel(conn));
    CHECK(MEASURED(PQcancel(old, message, sizeof message)));
    MEASURE(PQfreeCancel(old));
    CHECK(MEASURED(PQrequestCancel(conn)));
}

static void connect_every_way(void)
{
    const char *conninfo = test_conninfo();
    const char *keywords[] = {"dbname", NULL}, *values[] = {conninfo, NULL};
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    PGconn *conn = MEASURED(PQconnectdb(conninfo));
    PQconninfoOption *options = MEASURED(PQconninfo(conn));

    MEASURE(PQconninfoFree(options));
    PQconninfoFree(MEASURED(PQconndefaults()));
    PQconninfoFree(MEASURED(PQconninfoParse(conninfo, NULL)));
    if (PQstatus(conn) == CONNECTION_OK)
        cancel_every_way(conn);
    MEASURE(PQreset(conn));
    if (MEASURED(PQresetStart(conn))) {
        while (await(PQsocket(conn), status))
            status = MEASURED(PQresetPoll(conn));
    }
    finish(conn);
    finish(MEASURED(PQconnectdbParams(keywords, values, 1)));
    finish(MEASURED(PQsetdbLogin(NULL, NULL, NULL, NULL, conninfo, NULL, NULL)));
    finish(polled(MEASURED(PQconnectStart(conninfo))));
    finish(polled(MEASURED(PQconnectStartParams(keywords, values, 1))));
    MEASURE(PQping(conninfo));
    MEASURE(PQpingParams(keywords, values, 1));
}

static void *query_once(void *unused)
{
    PGconn *conn = PQconnectdb(test_conninfo());

    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_TUPLES_OK));
    PQfinish(conn);
    return unused;
}

static void on_the_smallest_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    CHECK_INT(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN), 0);
    CHECK_INT(pthread_create(&thread, &attributes, query_once, NULL), 0);
    CHECK_INT(pthread_join(thread, NULL), 0);
}

SCENARIOS(SCENARIO(connect_every_way), SCENARIO(on_the_smallest_thread))
