/* Pipelines that send and receive at once. Their traces depend on timing; their outcomes do not. */

#include "support/pipeline.h"

enum { ROWS = 5000 };

typedef struct {
    int inserted, failed, skipped, synced;
} Tally;

static void send_insert(PGconn *conn, int key)
{
    char text[16];

    snprintf(text, sizeof text, "%d", key);
    CHECK_INT(PQsendQueryPrepared(conn, "insert", 1, (const char *[]){text}, NULL, NULL, 0), 1);
}

static void count_result(Tally *tally, const PGresult *result)
{
    switch (PQresultStatus(result)) {
    case PGRES_TUPLES_OK:
        CHECK_INT(tally->failed, 0);
        CHECK_INT(atoi(PQgetvalue(result, 0, 0)), tally->inserted++);
        break;
    case PGRES_FATAL_ERROR:
        CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "23505");
        tally->failed++;
        break;
    case PGRES_PIPELINE_ABORTED:
        CHECK_INT(tally->failed, 1);
        tally->skipped++;
        break;
    case PGRES_PIPELINE_SYNC:
        tally->synced++;
        break;
    default:
        FAIL("unexpected %s", PQresStatus(PQresultStatus(result)));
    }
}

/* Takes the results that have arrived, for the `sent` commands so far. */
static void collect(PGconn *conn, Tally *tally, int sent)
{
    while (tally->inserted + tally->failed + tally->skipped + tally->synced < sent &&
           !PQisBusy(conn)) {
        PGresult *result = PQgetResult(conn);

        CHECK(result);
        count_result(tally, result);
        PQclear(result);
        EXPECT_NULL(conn);
    }
}

/* Inserts the keys from 0 up in one transaction, except that one row repeats key 0. */
static Tally insert_rows(int repeating_row, const char *rows_afterwards)
{
    PGconn *conn = connect_to_server();
    Tally tally = {0};
    int sent = 0;

    EXEC(conn, "CREATE TEMP TABLE keys (key int PRIMARY KEY)");
    EXEC(conn, "PREPARE insert (int) AS INSERT INTO keys VALUES ($1) RETURNING key");
    enter_pipeline(conn);
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    while (!tally.synced) {
        for (int burst = 0; burst < 37 && sent < ROWS; burst++, sent++)
            send_insert(conn, sent == repeating_row ? 0 : sent);
        if (sent == ROWS) {
            CHECK_INT(PQpipelineSync(conn), 1);
            sent++;
        }
        exchange(conn, sent < ROWS);
        collect(conn, &tally, sent);
    }
    printf("%d inserted, %d failed, %d skipped\n", tally.inserted, tally.failed, tally.skipped);

    SEND(conn, "SELECT count(*) FROM keys");
    CHECK_INT(PQpipelineSync(conn), 1);
    EXPECT_VALUE(conn, rows_afterwards);
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
    return tally;
}

static void pipelined_insert(void)
{
    CHECK_INT(insert_rows(-1, "5000").inserted, ROWS);
}

static void uniqviol(void)
{
    Tally tally = insert_rows(ROWS / 2, "0");

    CHECK_INT(tally.inserted, ROWS / 2);
    CHECK_INT(tally.failed, 1);
    CHECK_INT(tally.skipped, ROWS / 2 - 1);
}

SCENARIOS(SCENARIO(pipelined_insert), SCENARIO(uniqviol))
