/* How long the SSL of PQgetssl() and the context of PQgetgssctx() last. */

#include "support/test.h"

#include <dlfcn.h>
#include <poll.h>

#include <openssl/ssl.h>

typedef struct {
    SSL *ssl;
    void *context;
} Handles;

static bool is_established(void *context)
{
    uint32_t (*inquire)(uint32_t *, void *, void *, void *, void *, void *, void *, void *, int *);
    uint32_t minor;
    int is_open = 0;

    *(void **) &inquire =
        dlsym(dlopen("libgssapi_krb5.so.2", RTLD_NOW | RTLD_NOLOAD), "gss_inquire_context");
    return inquire(&minor, context, NULL, NULL, NULL, NULL, NULL, NULL, &is_open) == 0 && is_open;
}

/* Uses each handle, so that Memcheck sees one that was freed. */
static Handles show_handles(const char *when, PGconn *conn)
{
    Handles now = {PQgetssl(conn), PQgetgssctx(conn)};

    printf("%s: status %d, SSL %s, context %s\n", when, PQstatus(conn),
           !now.ssl ? "none" : SSL_is_init_finished(now.ssl) ? "ready" : "not ready",
           !now.context ? "none" : is_established(now.context) ? "ready" : "not ready");
    return now;
}

static void check_unchanged(const char *when, PGconn *conn, Handles before)
{
    Handles now = show_handles(when, conn);

    CHECK(now.ssl == before.ssl && now.context == before.context);
}

/* A failed connect keeps its socket, and whatever was set up on it. */
static void after_a_refusal(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());

    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    show_handles("refused", conn);
    PQfinish(conn);
}

static void through_a_session(void)
{
    PGconn *conn = connect_to_server(), *killer = connect_to_server();
    Handles first = show_handles("connected", conn);
    PGcancelConn *cancel = PQcancelCreate(conn);
    char *terminate;

    CHECK(first.ssl || first.context);
    EXEC(conn, "SELECT repeat('x', 1000000)");
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR));
    CHECK(PQcancelBlocking(cancel));
    PQcancelFinish(cancel);
    check_unchanged("after use", conn, first);

    CHECK(asprintf(&terminate, "SELECT pg_terminate_backend(%d, 10000)", PQbackendPID(conn)) > 0);
    EXEC(killer, terminate);
    check_unchanged("before the loss is noticed", conn, first);
    while (PQstatus(conn) == CONNECTION_OK) {
        CHECK(PQgetssl(conn) == first.ssl && PQgetgssctx(conn) == first.context);
        wait_for_socket(conn, POLLIN);
        PQconsumeInput(conn);
    }
    show_handles("lost", conn);
    free(terminate);
    PQfinish(killer);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(after_a_refusal), SCENARIO(through_a_session))
