/* Errors and notices, which need a real server. Each takes BYTES TIMES. */

#include <stdio.h>

#include "workloads.h"

/* Runs a block that raises `times` reports at `level`, each with a message of BYTES. */
static PGresult *raise_reports(const char *level, long times)
{
    char block[200];

    snprintf(block, sizeof block,
             "DO $$ DECLARE message text = repeat('x', %ld); BEGIN "
             "FOR i IN 1..%ld LOOP RAISE %s '%%', message; END LOOP; END $$",
             arg[0], times, level);
    return PQexec(conn, block);
}

static void note_notice(void *unused, const char *message)
{
    (void) unused;
    note(message, strlen(message));
}

void notices(void)
{
    PQsetNoticeProcessor(conn, note_notice, NULL);
    consume(raise_reports("NOTICE", arg[1]), PGRES_COMMAND_OK);
}

/* Asks for every kind of field, as a driver does to build its exception. */
void error_fields(void)
{
    PGresult *error = raise_reports("EXCEPTION", 1);

    CHECK(PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY));
    for (long i = 0; i < arg[1]; i++)
        for (const char *code = "SVCMDHPpqWstcdnFLR"; *code; code++) {
            const char *value = PQresultErrorField(error, *code);

            if (value)
                note(value, strlen(value));
        }
    PQclear(error);
}
