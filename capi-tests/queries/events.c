/* The event system: which procedure hears of what, and in which order. */

#include <libpq-events.h>

#include "support/pipeline.h"

typedef struct {
    const char *name;
    /* The one event to which it answers 0, or -1. */
    int refuses;
    int heard[PGEVT_RESULTDESTROY + 1];
} Listener;

static int hear(PGEventProc self, PGEventId id, void *info, Listener *listener)
{
    printf("%s hears %d\n", listener->name, id);
    listener->heard[id]++;
    switch (id) {
    case PGEVT_REGISTER:
        CHECK(PQsetInstanceData(((PGEventRegister *) info)->conn, self, listener));
        break;
    case PGEVT_CONNRESET:
        CHECK(PQinstanceData(((PGEventConnReset *) info)->conn, self) == listener);
        CHECK_INT(PQstatus(((PGEventConnReset *) info)->conn), CONNECTION_OK);
        break;
    case PGEVT_CONNDESTROY:
        CHECK(PQinstanceData(((PGEventConnDestroy *) info)->conn, self) == listener);
        SHOW_INT(PQstatus(((PGEventConnDestroy *) info)->conn));
        break;
    case PGEVT_RESULTCREATE: {
        PGEventResultCreate *event = info;
        SHOW_STR(PQresStatus(PQresultStatus(event->result)));
        CHECK(PQresultSetInstanceData(event->result, self, PQinstanceData(event->conn, self)));
        break;
    }
    case PGEVT_RESULTCOPY: {
        PGEventResultCopy *event = info;
        CHECK(PQresultInstanceData(event->dest, self) == NULL);
        CHECK(PQresultSetInstanceData(event->dest, self, PQresultInstanceData(event->src, self)));
        break;
    }
    case PGEVT_RESULTDESTROY:
        CHECK(PQresultInstanceData(((PGEventResultDestroy *) info)->result, self) == listener);
        break;
    }
    return (int) id != listener->refuses;
}

static int first(PGEventId id, void *info, void *listener)
{
    return hear(first, id, info, listener);
}

static int second(PGEventId id, void *info, void *listener)
{
    return hear(second, id, info, listener);
}

static Listener one = {"one", -1, {0}}, two = {"two", -1, {0}};

static PGconn *connect_with_listeners(void)
{
    PGconn *conn = connect_to_server();
    CHECK(PQregisterEventProc(conn, first, "one", &one));
    CHECK(PQregisterEventProc(conn, second, "two", &two));
    return conn;
}

static void registration(void)
{
    PGconn *conn = connect_to_server();
    CHECK(!PQregisterEventProc(NULL, first, "one", &one));
    CHECK(!PQregisterEventProc(conn, NULL, "one", &one));
    CHECK(!PQregisterEventProc(conn, first, NULL, &one));
    CHECK(!PQregisterEventProc(conn, first, "", &one));
    one.refuses = PGEVT_REGISTER;
    CHECK(!PQregisterEventProc(conn, first, "one", &one));
    CHECK(!PQinstanceData(conn, first) && !PQsetInstanceData(conn, first, &one));
    one.refuses = -1;
    CHECK(PQregisterEventProc(conn, first, "one", &one));
    CHECK(!PQregisterEventProc(conn, first, "again", &two));
    CHECK(!PQinstanceData(NULL, first) && !PQsetInstanceData(NULL, first, &one));
    CHECK(!PQinstanceData(conn, NULL) && !PQsetInstanceData(conn, NULL, &one));
    CHECK(!PQresultInstanceData(NULL, first) && !PQresultSetInstanceData(NULL, first, &one));
    CHECK(!PQfireResultCreateEvents(conn, NULL));
    PQfinish(conn);
    CHECK(one.heard[PGEVT_REGISTER] == 2 && one.heard[PGEVT_CONNDESTROY] == 1);
}

static void life_of_a_connection(void)
{
    PGconn *conn = connect_with_listeners();
    EXEC(conn, "SELECT 1; DO 'BEGIN RAISE NOTICE ''no event''; END'");
    CHECK(one.heard[PGEVT_RESULTCREATE] == 2 && one.heard[PGEVT_RESULTDESTROY] == 2);
    CHECK(PQsendQuery(conn, "VALUES (1), (2)") && PQsetSingleRowMode(conn));
    EXPECT(conn, PGRES_SINGLE_TUPLE);
    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    PQreset(conn);
    CHECK_INT(two.heard[PGEVT_CONNRESET], 1);
    PGresult *survivor = CHECK_STATUS(PQexec(conn, "SELECT 2"), PGRES_TUPLES_OK);
    PQfinish(conn);
    PQclear(survivor);
    CHECK_INT(two.heard[PGEVT_RESULTDESTROY], two.heard[PGEVT_RESULTCREATE]);
}

static void refusing_a_result(void)
{
    PGconn *conn = connect_with_listeners();
    one.refuses = PGEVT_RESULTCREATE;
    two.refuses = PGEVT_RESULTCOPY;
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_TUPLES_OK);
    PQclear(PQcopyResult(result, PG_COPYRES_EVENTS));
    PQclear(result);
    CHECK(one.heard[PGEVT_RESULTCOPY] == 0 && one.heard[PGEVT_RESULTDESTROY] == 0);
    CHECK(two.heard[PGEVT_RESULTCOPY] == 1 && two.heard[PGEVT_RESULTDESTROY] == 1);
    PQfinish(conn);
}

static void results_made_by_hand(void)
{
    PGconn *conn = connect_with_listeners();
    PGresult *result = PQmakeEmptyPGresult(conn, PGRES_COMMAND_OK);
    CHECK_INT(one.heard[PGEVT_RESULTCREATE], 0);
    one.refuses = PGEVT_RESULTCREATE;
    CHECK_INT(PQfireResultCreateEvents(conn, result), 0);
    one.refuses = -1;
    CHECK_INT(PQfireResultCreateEvents(conn, result), 1);
    CHECK(one.heard[PGEVT_RESULTCREATE] == 2 && two.heard[PGEVT_RESULTCREATE] == 1);

    PGresult *without = PQcopyResult(result, 0), *with = PQcopyResult(result, PG_COPYRES_EVENTS);
    CHECK(!PQresultSetInstanceData(without, first, &one));
    CHECK(PQresultInstanceData(with, second) == &two);
    PQclear(without);
    PQclear(with);
    PQclear(result);
    CHECK_INT(one.heard[PGEVT_RESULTDESTROY], 2);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(registration), SCENARIO(life_of_a_connection), SCENARIO(refusing_a_result),
          SCENARIO(results_made_by_hand))
