#include "cases.h"

static _Thread_local const Case *running;

__attribute__((destructor)) static void name_the_failure(void)
{
    if (running)
        fprintf(stderr, "in %s, on %s\n", running->name, running->conninfo);
}

const char *case_conninfo(void)
{
    return running->conninfo;
}

static void *run_case(void *which)
{
    running = which;

    PGconn *conn = PQconnectdb(running->conninfo);
    CHECK_STR(PQerrorMessage(conn), "");
    running->run(conn);
    if (running->survives)
        EXEC(conn, "SELECT 1");
    thaw(PQbackendPID(conn));
    PQfinish(conn);
    return NULL;
}

void run_cases(const Case *cases, size_t count, bool survives)
{
    size_t total = count * argument_count();
    Case runs[total];

    for (size_t i = 0; i < total; i++) {
        runs[i] = cases[i % count];
        runs[i].survives = survives;
        runs[i].conninfo = argument(i / count);
        CHECK_INT(pthread_create(&runs[i].thread, NULL, run_case, &runs[i]), 0);
    }
    for (size_t i = 0; i < total; i++)
        CHECK_INT(pthread_join(runs[i].thread, NULL), 0);
}
