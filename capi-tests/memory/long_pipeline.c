/* The memory that a pipeline takes while all of its commands are in flight. */

#include "support/pipeline.h"
#include "support/usage.h"

/* The argument is after how many commands a Sync comes. Prints the growth of the peak. */
static void all_sent_first(void)
{
    enum { COMMANDS = 300000 };
    PGconn *conn = connect_to_server();
    long batch = number_argument(0), before = peak_resident();

    enter_pipeline(conn);
    for (int i = 1; i <= COMMANDS; i++) {
        SEND(conn, "SELECT $1::int", "1");
        CHECK(i % batch != 0 || PQpipelineSync(conn));
    }
    for (int i = 1; i <= COMMANDS; i++) {
        PQclear(NEXT(conn, PGRES_TUPLES_OK));
        EXPECT_NULL(conn);
        if (i % batch == 0)
            PQclear(NEXT(conn, PGRES_PIPELINE_SYNC));
    }
    printf("%ld\n", peak_resident() - before);
    finish_pipeline(conn);
}

SCENARIOS(SCENARIO(all_sent_first))
