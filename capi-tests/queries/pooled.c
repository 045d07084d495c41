/* Clients that take turns behind a pooler in transaction mode. tests/drivers runs this. */

#include "support/pipeline.h"

enum { CLIENTS = 3, TEXTS = 5, ROUNDS = 40 };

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

static void check_answer(PGconn *conn, int text)
{
    char expected[16];

    snprintf(expected, sizeof expected, "%d", 100 + text);
    EXPECT_VALUE(conn, expected);
}

static void alone(PGconn *conn)
{
    int text = random_below(TEXTS);

    send_text(conn, text);
    check_answer(conn, text);
}

static void in_a_transaction(PGconn *conn)
{
    EXEC(conn, "BEGIN");
    alone(conn);
    EXEC(conn, "SAVEPOINT only_in_a_transaction");
    EXEC(conn, "COMMIT");
}

static void in_a_pipeline(PGconn *conn)
{
    int first = random_below(TEXTS);

    enter_pipeline(conn);
    for (int i = 0; i < 6; i++)
        send_text(conn, (first + i / 3) % TEXTS);
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 6; i++)
        check_answer(conn, (first + i / 3) % TEXTS);
    PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    CHECK(PQexitPipelineMode(conn));
}

static void take_turns(void (*turn)(PGconn *))
{
    PGconn *clients[CLIENTS];

    seed_random(1);
    connect_all(clients);
    for (int i = 0; i < CLIENTS * ROUNDS; i++)
        turn(RANDOM_PICK(clients));
    for (int i = 0; i < CLIENTS; i++)
        PQfinish(clients[i]);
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

static void migration(void)
{
    PGconn *clients[CLIENTS];

    connect_all(clients);
    EXEC(clients[1], "CREATE TABLE t (a int)");
    for (int i = 0; i < ROUNDS; i++) {
        if (i == ROUNDS / 2)
            EXEC(clients[1], "ALTER TABLE t ADD b int");
        EXEC(clients[0], "BEGIN");

        PGresult *result = PQexecParams(clients[0], "TABLE t", 0, NULL, NULL, NULL, NULL, 0);
        CHECK_INT(PQnfields(CHECK_STATUS(result, PGRES_TUPLES_OK)), 1 + (i >= ROUNDS / 2));
        PQclear(result);
        EXEC(clients[0], "COMMIT");
    }
    for (int i = 0; i < CLIENTS; i++)
        PQfinish(clients[i]);
}

SCENARIOS(SCENARIO(autocommit), SCENARIO(transactions), SCENARIO(pipelines), SCENARIO(migration))
