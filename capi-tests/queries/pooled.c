/* Clients that take turns behind a pooler in transaction mode. tests/drivers runs this. */

#include "support/pipeline.h"

enum { CLIENTS = 3, TEXTS = 5, ROUNDS = 40 };

static int errors[CLIENTS];

/* Has the pooler open several server connections, among which it then rotates. */
static void connect_all(PGconn **clients)
{
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = connect_to_server();
        EXEC(clients[i], "BEGIN; SELECT 1");
    }
    for (int i = 0; i < CLIENTS; i++)
        EXEC(clients[i], "COMMIT");
}

static void send_text(PGconn *conn, int text)
{
    char sql[40];

    snprintf(sql, sizeof sql, "SELECT $1::int + %d", text);
    SEND(conn, sql, "100");
}

/* The answer must be that of the right text. Only a lost statement may take its place, once. */
static void check_answer(PGconn *conn, int client, int text)
{
    PGresult *result = PQgetResult(conn);

    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "26000");
        CHECK_INT(++errors[client], 1);
    } else if (PQresultStatus(result) != PGRES_PIPELINE_ABORTED || !errors[client]) {
        CHECK_INT(atoi(PQgetvalue(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 0)), 100 + text);
    }
    PQclear(result);
    EXPECT_NULL(conn);
}

static void alone(PGconn *conn, int client)
{
    int text = random_below(TEXTS);

    send_text(conn, text);
    check_answer(conn, client, text);
}

static void in_a_transaction(PGconn *conn, int client)
{
    EXEC(conn, "BEGIN");
    alone(conn, client);
    if (PQtransactionStatus(conn) != PQTRANS_INERROR)
        EXEC(conn, "SAVEPOINT only_in_a_transaction");
    EXEC(conn, "COMMIT");
}

static void in_a_pipeline(PGconn *conn, int client)
{
    int first = random_below(TEXTS);

    enter_pipeline(conn);
    for (int i = 0; i < 6; i++)
        send_text(conn, (first + i / 3) % TEXTS);
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 6; i++)
        check_answer(conn, client, (first + i / 3) % TEXTS);
    PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    CHECK(PQexitPipelineMode(conn));
}

static void take_turns(void (*turn)(PGconn *, int))
{
    PGconn *clients[CLIENTS];
    char *trace;
    size_t length;
    FILE *file = open_memstream(&trace, &length);

    seed_random(1);
    connect_all(clients);
    for (int i = 0; i < CLIENTS * ROUNDS; i++) {
        int client = random_below(CLIENTS);

        if (i == CLIENTS * ROUNDS * 3 / 4)
            PQtrace(clients[0], file);
        turn(clients[client], client);
    }
    for (int i = 0; i < CLIENTS; i++)
        PQfinish(clients[i]);
    fclose(file);
    printf("%d errors, %s\n", errors[0] + errors[1] + errors[2],
           strstr(trace, "\"\" \"oxipq_") ? "cached" : "not cached");
    free(trace);
}

static void autocommit(void)
{
    take_turns(alone);
}

static void transactions(void)
{
    take_turns(in_a_transaction);
}

static void pipelines(void)
{
    take_turns(in_a_pipeline);
}

/* The pooler keeps a stale statement even after it is closed, so the cache has to give way. */
static void migration(void)
{
    PGconn *clients[CLIENTS];
    int failures = 0;

    connect_all(clients);
    EXEC(clients[1], "CREATE TABLE t (a int)");
    for (int i = 0; i < ROUNDS; i++) {
        if (i == ROUNDS / 2)
            EXEC(clients[1], "ALTER TABLE t ADD b int");
        EXEC(clients[0], "BEGIN");

        PGresult *result = PQexecParams(clients[0], "TABLE t", 0, NULL, NULL, NULL, NULL, 0);
        if (PQresultStatus(result) == PGRES_TUPLES_OK)
            CHECK_INT(PQnfields(result), 1 + (i >= ROUNDS / 2));
        else
            CHECK(i >= ROUNDS / 2 && ++failures <= 2);
        PQclear(result);
        EXEC(clients[0], "COMMIT");
    }
    for (int i = 0; i < CLIENTS; i++)
        PQfinish(clients[i]);
}

SCENARIOS(SCENARIO(autocommit), SCENARIO(transactions), SCENARIO(pipelines), SCENARIO(migration))
