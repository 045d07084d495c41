/* What a malformed connection string lets out, in messages and to the name server. */

#include "support/test.h"

#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>

/* Shows each name that would go to a name server. All of them resolve to loopback, or none does. */
int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};

    if (hints->ai_flags & AI_NUMERICHOST || strcmp(node, "127.0.0.1") == 0)
        return real(node, service, &numeric, found);
    print_string("lookup", node);
    /* A piece of a password may stand for the port, so the test's own server takes its place. */
    const char *port = getenv("RESOLVE_TO_PORT");
    return port ? real("127.0.0.1", port, &numeric, found) : EAI_NONAME;
}

/* Each string on standard input ends with a byte 1. */
static void for_each_string(void (*use)(const char *conninfo))
{
    char *text = NULL;
    size_t size = 0;

    for (ssize_t length; (length = getdelim(&text, &size, 1, stdin)) > 0;) {
        text[length - 1] = '\0';
        puts("next");
        use(text);
    }
    free(text);
}

static void finish(PGconn *conn)
{
    PGcancel *cancel = PQgetCancel(conn);

    if (PQstatus(conn) == CONNECTION_OK)
        print_string("connected", PQdb(conn));
    if (PQstatus(conn) != CONNECTION_OK || !cancel)
        print_string("error", PQerrorMessage(conn));
    PQfreeCancel(cancel);
    PQfinish(conn);
}

static void connect_with_string(const char *conninfo)
{
    char *error;
    PQconninfoFree(PQconninfoParse(conninfo, &error));
    if (error)
        print_string("parse", error);
    PQfreemem(error);
    finish(PQconnectdb(conninfo));
}

/* As psql passes its argument on. The error is also read between polls, and after a reset. */
static void connect_with_dbname(const char *conninfo)
{
    const char *keywords[] = {"dbname", NULL}, *values[] = {conninfo, NULL};
    PGconn *conn = PQconnectStartParams(keywords, values, 1);
    PostgresPollingStatusType next =
        PQstatus(conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;

    while (next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING) {
        print_string("earlier", PQerrorMessage(conn));
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = PQconnectPoll(conn);
    }
    PQconnectPoll(conn);
    print_string("earlier", PQerrorMessage(conn));
    PQreset(conn);
    finish(conn);
}

static void strings(void)
{
    for_each_string(connect_with_string);
}

static void dbnames(void)
{
    for_each_string(connect_with_dbname);
}

SCENARIOS(SCENARIO(strings), SCENARIO(dbnames))
