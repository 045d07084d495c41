/*
 * Connects with each line of standard input, and prints a line of tab-separated facts about how it
 * went. tests/support/logins.py reads them. Link with intercept/resolver.c.
 */

#include "support/test.h"

#include <poll.h>

static void print_text(const char *name, const char *text)
{
    printf("\t%s=", name);
    print_quoted(text, text ? strlen(text) : 0);
}

static void print_outcome(PGconn *conn)
{
    printf("ok=%d", PQstatus(conn) == CONNECTION_OK);
    print_text("error", PQerrorMessage(conn));
    print_text("host", PQhost(conn));
    print_text("hostaddr", PQhostaddr(conn));
    print_text("port", PQport(conn));
    print_text("password", PQpass(conn));
    printf("\tneeds_password=%d", PQconnectionNeedsPassword(conn));
    printf("\tused_password=%d", PQconnectionUsedPassword(conn));
    printf("\tused_gssapi=%d", PQconnectionUsedGSSAPI(conn));
    printf("\tprotocol=%d", PQfullProtocolVersion(conn));
    printf("\thas_socket=%d", PQsocket(conn) >= 0);
    print_text("application_name", PQparameterStatus(conn, "application_name"));

    /* An argument is a query, whose first value is shown. */
    if (argument_count() > 0 && PQstatus(conn) == CONNECTION_OK) {
        PGresult *result = CHECK_STATUS(PQexec(conn, argument(0)), PGRES_TUPLES_OK);
        print_text("answer", PQgetvalue(result, 0, 0));
        PQclear(result);
    }
    putchar('\n');
    PQfinish(conn);
}

static void for_each_line(void (*use)(const char *conninfo))
{
    char *line = NULL;
    size_t size = 0;

    while (getline(&line, &size, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        use(line);
    }
    free(line);
}

static void connect_blocking(const char *conninfo)
{
    print_outcome(PQconnectdb(conninfo));
}

/* The manual's loop, which has no time limit of its own. */
static void connect_polling(const char *conninfo)
{
    PGconn *conn = PQconnectStart(conninfo);
    PostgresPollingStatusType next =
        PQstatus(conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;

    for (int turns = 0; next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING; turns++) {
        CHECK(turns < 2000);
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = PQconnectPoll(conn);
    }
    CHECK_INT(PQstatus(conn), next == PGRES_POLLING_OK ? CONNECTION_OK : CONNECTION_BAD);
    CHECK_INT(PQconnectPoll(conn), next);
    print_outcome(conn);
}

static void ping_once(const char *conninfo)
{
    const char *keywords[] = {"dbname", NULL}, *values[] = {conninfo, NULL};
    PGPing answer = PQping(conninfo);

    CHECK_INT(PQpingParams(keywords, values, 1), answer);
    printf("ping=%d\n", answer);
}

static void blocking(void)
{
    for_each_line(connect_blocking);
}

static void polling(void)
{
    for_each_line(connect_polling);
}

static void ping(void)
{
    for_each_line(ping_once);
}

SCENARIOS(SCENARIO(blocking), SCENARIO(polling), SCENARIO(ping))
