/* GSSAPI: what a connection says of itself, cancel requests, and the library behind it all. */

#include "support/test.h"

#include <dlfcn.h>
#include <poll.h>

static void *loaded_gssapi(void)
{
    return dlopen("libgssapi_krb5.so.2", RTLD_NOW | RTLD_NOLOAD);
}

/* The server's view must be the client's. */
static void print_session(PGconn *conn)
{
    PGresult *seen = PQexec(conn, "SELECT encrypted, ssl, gss_authenticated, principal,"
                                  " credentials_delegated FROM pg_stat_gssapi JOIN pg_stat_ssl"
                                  " USING (pid) WHERE pid = pg_backend_pid()");
    bool encrypted = *PQgetvalue(CHECK_STATUS(seen, PGRES_TUPLES_OK), 0, 0) == 't';
    bool ssl = *PQgetvalue(seen, 0, 1) == 't';
    bool authenticated = *PQgetvalue(seen, 0, 2) == 't';

    CHECK_INT(PQgssEncInUse(conn), encrypted);
    CHECK_INT(PQsslInUse(conn), ssl);
    CHECK_INT(PQconnectionUsedGSSAPI(conn), encrypted || authenticated);
    CHECK_INT(PQgetgssctx(conn) != NULL, encrypted || authenticated);
    printf("%s as %s, %s", encrypted ? "over GSS" : ssl ? "over TLS" : "in the clear",
           authenticated ? PQgetvalue(seen, 0, 3) : "nobody",
           *PQgetvalue(seen, 0, 4) == 't' ? "delegated" : "kept");
    PQclear(seen);
}

/* Tries each conninfo on standard input, and prints one line about how it went. */
static void attempt(void)
{
    char *line = NULL;
    size_t size = 0;

    while (getline(&line, &size, stdin) > 0) {
        PGconn *conn = PQconnectdb(line);
        if (PQstatus(conn) == CONNECTION_OK)
            print_session(conn);
        else
            printf("refused");
        printf(", used GSSAPI %d, ", PQconnectionUsedGSSAPI(conn));
        print_string("error", PQerrorMessage(conn));
        PQfinish(conn);
    }
    free(line);
}

static void no_connection(void)
{
    PGconn *unopened = PQconnectdb("gssencmode=sometimes");
    PGconn *handles[] = {NULL, unopened};

    for (size_t i = 0; i < LENGTH(handles); i++) {
        CHECK_INT(PQgssEncInUse(handles[i]), 0);
        CHECK_INT(PQconnectionUsedGSSAPI(handles[i]), 0);
        CHECK(PQgetgssctx(handles[i]) == NULL);
    }
    PQfinish(unopened);
}

/* The context is the real thing: GSSAPI itself says what it was set up to do. */
static void inquire_of_the_context(void)
{
    enum { DELEGATION = 1, MUTUAL = 2, ALL_PROTECTION = 63 - DELEGATION };
    PGconn *conn = connect_to_server();
    uint32_t (*inquire)(uint32_t *, void *, void *, void *, void *, void *, uint32_t *, int *,
                        int *);
    uint32_t minor, flags, needed = PQgssEncInUse(conn) ? ALL_PROTECTION : MUTUAL;
    int is_initiator, is_open;

    *(void **) &inquire = dlsym(loaded_gssapi(), "gss_inquire_context");
    CHECK_INT(inquire(&minor, PQgetgssctx(conn), NULL, NULL, NULL, NULL, &flags, &is_initiator,
                      &is_open),
              0);
    CHECK(is_initiator && is_open);
    CHECK_INT(flags & (needed | DELEGATION), needed);
    PQfinish(conn);
}

/* GSSAPI keeps this choice for each thread. */
static void cache_of_this_thread(void)
{
    uint32_t minor, (*choose)(uint32_t *, const char *, const char **);

    *(void **) &choose = dlsym(dlopen("libgssapi_krb5.so.2", RTLD_NOW), "gss_krb5_ccache_name");
    CHECK_INT(choose(&minor, getenv("CHOSEN"), NULL), 0);
    PGconn *conn = connect_to_server();
    CHECK_INT(PQgssEncInUse(conn), 1);
    PQfinish(conn);
}

static void lose_and_reset(void)
{
    PGconn *conn = connect_to_server();
    int was_encrypted = PQgssEncInUse(conn);

    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    SHOW_STR(PQerrorMessage(conn));
    CHECK_INT(PQgssEncInUse(conn), 0);
    CHECK(PQgetgssctx(conn) == NULL);
    CHECK_INT(PQconnectionUsedGSSAPI(conn), 1);

    PQreset(conn);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    CHECK_INT(PQgssEncInUse(conn), was_encrypted);
    print_session(conn);
    PQfinish(conn);
}

/* Prints the trace, and each status that the connection passes through. */
static void connect_by_polling(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType progress = PGRES_POLLING_WRITING;
    ConnStatusType status = PQstatus(conn);

    start_trace(conn);
    while (progress != PGRES_POLLING_OK) {
        CHECK(progress != PGRES_POLLING_FAILED);
        wait_for_socket(conn, progress == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        progress = PQconnectPoll(conn);
        if (PQstatus(conn) != status)
            printf("status %d, encrypted %d\n", status = PQstatus(conn), PQgssEncInUse(conn));
    }
    PQfinish(conn);
}

static void cancel_a_query(void)
{
    PGconn *conn = connect_to_server();
    PGcancelConn *cancel = PQcancelCreate(conn);

    CHECK(PQsendQuery(conn, "DO 'BEGIN RAISE NOTICE ''running''; PERFORM pg_sleep(30); END'"));
    wait_for_socket(conn, POLLIN);
    CHECK_INT(PQcancelBlocking(cancel), 1);
    SHOW_STR(PQcancelErrorMessage(cancel));
    PGresult *result = CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR);
    CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "57014");
    PQclear(result);
    PQcancelFinish(cancel);
    PQfinish(conn);
}

/* Prints why the query failed, and whether the connection is given up. */
static void fail_a_query(void)
{
    PGconn *conn = connect_to_server();

    CHECK(PQsendQuery(conn, "SELECT 1"));
    PGresult *result = CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR);
    print_string("error", PQresultErrorMessage(result));
    fprintf(stderr, "%s", PQstatus(conn) == CONNECTION_BAD ? "given up" : "kept");
    PQclear(result);
    PQfinish(conn);
}

static void is_gssapi_loaded(void)
{
    CHECK(loaded_gssapi() == NULL);
    PQfinish(connect_to_server());
    printf("%s", loaded_gssapi() ? "yes" : "no");
}

SCENARIOS(SCENARIO(attempt), SCENARIO(no_connection), SCENARIO(inquire_of_the_context),
          SCENARIO(cache_of_this_thread), SCENARIO(lose_and_reset), SCENARIO(connect_by_polling),
          SCENARIO(cancel_a_query), SCENARIO(fail_a_query), SCENARIO(is_gssapi_loaded))
