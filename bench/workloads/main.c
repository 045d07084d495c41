/*
 * workloads CONNINFO NAME [NUMBER...]
 *
 * Connects, runs one workload and reports on it. VERIFY in the environment sets `verifying`.
 */

#include "../report.h"
#include "workloads.h"

#include <dlfcn.h>
#include <err.h>

const char *conninfo;
PGconn *conn;
long arg[4];
unsigned long checksum;
bool verifying;

void fail(const char *what, const char *file, int line)
{
    errx(1, "%s:%d: %s: %s", file, line, what, PQerrorMessage(conn));
}

void read_values(const PGresult *result)
{
    int rows = PQntuples(result), columns = PQnfields(result);

    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            if (!PQgetisnull(result, row, column))
                note(PQgetvalue(result, row, column), PQgetlength(result, row, column));
}

void consume(PGresult *result, ExecStatusType expected)
{
    CHECK(PQresultStatus(result) == expected);
    read_values(result);
    PQclear(result);
}

void run_command(const char *sql)
{
    consume(PQexec(conn, sql), PGRES_COMMAND_OK);
}

char *text_of(size_t size)
{
    char *text = malloc(size + 1);

    CHECK(text);
    memset(text, 'x', size);
    for (unsigned i = 0; verifying && i < size; i++)
        text[i] = 'a' + (i * 2654435761u >> 28);
    text[size] = '\0';
    return text;
}

#define WORKLOAD(run) {#run, run}
static const struct {
    const char *name;
    void (*run)(void);
} workloads[] = {
    WORKLOAD(round_trip),       WORKLOAD(pipeline),          WORKLOAD(pipeline_flushing),
    WORKLOAD(kept_results),     WORKLOAD(web_single),        WORKLOAD(web_twenty),
    WORKLOAD(web_scan),         WORKLOAD(web_updates),       WORKLOAD(rows),
    WORKLOAD(single_row),       WORKLOAD(copy_out),          WORKLOAD(copy_in),
    WORKLOAD(big_parameter),    WORKLOAD(reconnect),         WORKLOAD(idle_connections),
    WORKLOAD(escape),           WORKLOAD(escape_literal),    WORKLOAD(escape_identifier),
    WORKLOAD(escape_string),    WORKLOAD(escape_bytea),      WORKLOAD(unescape_bytea),
    WORKLOAD(character_widths), WORKLOAD(character_lengths), WORKLOAD(buffer_printf),
    WORKLOAD(column_numbers),   WORKLOAD(notices),           WORKLOAD(error_fields),
    WORKLOAD(rows_on_pinned_heap), WORKLOAD(rows_with_timer_slack),
};

int main(int argc, char **argv)
{
    void (*run)(void) = NULL;

    for (size_t i = 0; argc > 2 && i < sizeof workloads / sizeof *workloads; i++)
        if (strcmp(workloads[i].name, argv[2]) == 0)
            run = workloads[i].run;
    if (!run || argc > 7)
        errx(2, "usage: workloads CONNINFO NAME [NUMBER...]");
    for (int i = 3; i < argc; i++)
        arg[i - 3] = atol(argv[i]);

    conninfo = argv[1];
    connect_anew();
    if ((verifying = getenv("VERIFY") != NULL))
        PQclear(PQexec(conn, "/*verify*/ SELECT"));

    const void *library_function = dlsym(RTLD_DEFAULT, "PQexec");
    start_measuring();
    run();
    report(checksum, library_function);
    PQfinish(conn);
    return 0;
}
