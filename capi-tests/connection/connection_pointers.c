/*
 * The strings that a connection or a cancel request lends stay valid for as long as stock's.
 * Run with a malloc that overwrites what is freed.
 */

#include "support/test.h"

#include <poll.h>
#include <unistd.h>

static char *(*const GETTERS[])(const PGconn *) = {PQhost, PQport, PQdb, PQuser, PQpass, PQoptions};

typedef struct {
    char *lent[LENGTH(GETTERS)], *copy[LENGTH(GETTERS)], *error;
} Kept;

static Kept keep(PGconn *conn)
{
    Kept kept = {.error = PQerrorMessage(conn)};

    for (size_t i = 0; i < LENGTH(GETTERS); i++)
        kept.copy[i] = strdup(kept.lent[i] = GETTERS[i](conn));
    return kept;
}

static void check_kept(const Kept *kept, PGconn *conn)
{
    for (size_t i = 0; i < LENGTH(GETTERS); i++)
        CHECK_STR(kept->lent[i], kept->copy[i]);
    if (strlen(PQerrorMessage(conn)) < 250)
        CHECK(kept->error == PQerrorMessage(conn));
}

static void finish(Kept *kept, PGconn *conn)
{
    PQfinish(conn);
    for (size_t i = 0; i < LENGTH(GETTERS); i++)
        free(kept->copy[i]);
}

static void poll_and_check(const Kept *kept, PGconn *conn)
{
    for (int status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        CHECK((status = PQconnectPoll(conn)) != PGRES_POLLING_FAILED);
        check_kept(kept, conn);
    }
}

static void across_polls_and_resets(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    Kept kept = keep(conn);

    poll_and_check(&kept, conn);
    PQreset(conn);
    check_kept(&kept, conn);
    CHECK(PQresetStart(conn));
    poll_and_check(&kept, conn);
    finish(&kept, conn);
}

static void across_a_lost_connection(void)
{
    PGconn *conn = connect_to_server();
    Kept kept = keep(conn);
    const char *address = PQhostaddr(conn), *encoding = PQparameterStatus(conn, "server_encoding");

    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    check_kept(&kept, conn);
    CHECK_STR(address, "127.0.0.1");
    CHECK_STR(encoding, "UTF8");
    finish(&kept, conn);
}

/* The host is late.test, which resolves once for each byte of input. */
static void across_a_reset_that_finds_no_address(void)
{
    PGconn *conn = connect_to_server();
    const char *address = PQhostaddr(conn);

    PQreset(conn);
    CHECK_CONTAINS(PQerrorMessage(conn), "could not translate host name");
    CHECK_STR(address, "127.0.0.1");
    CHECK_STR(PQhostaddr(conn), "127.0.0.1");
    PQfinish(conn);
}

static void after_a_huge_error(void)
{
    PGconn *conn = connect_to_server();

    PQclear(CHECK_STATUS(PQexec(conn, "SELECT repeat('x', 40 << 20)::int"), PGRES_FATAL_ERROR));
    const char *message = PQerrorMessage(conn);
    size_t length = strlen(message);

    EXEC(conn, "SELECT 1");
    CHECK_STR(message, "");
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT repeat('x', 1 << 20)::int"), PGRES_FATAL_ERROR));
    CHECK(message == PQerrorMessage(conn) && message[length - 2] == '"');
    PQfinish(conn);
}

static void across_a_cancel_reset(void)
{
    PGconn *conn = connect_to_server();
    PGcancelConn *request = PQcancelCreate(conn);
    const char *message = PQcancelErrorMessage(request);

    PQfinish(conn);
    CHECK(PQcancelBlocking(request));
    CHECK_STR(message, "");
    CHECK(!PQcancelStart(request));
    CHECK_CONTAINS(message, "already being sent");
    PQcancelReset(request);
    CHECK_STR(message, "");
    CHECK(PQcancelBlocking(request));
    CHECK(message == PQcancelErrorMessage(request));
    PQcancelFinish(request);
}

/* Programs cut these strings up and wipe them in place. */
static void writing_to_one_changes_no_other(void)
{
    PGconn *conn = connect_to_server(), *other = connect_to_server();
    Kept kept = keep(other);
    PGcancelConn *request = PQcancelCreate(conn);
    PQconninfoOption *options = PQconninfo(conn);

    CHECK(PQdb(conn) != PQuser(conn) && PQoptions(conn) != PQoptions(other));
    CHECK(PQerrorMessage(conn) != PQerrorMessage(other));
    CHECK(PQerrorMessage(conn) != PQcancelErrorMessage(request));
    for (size_t i = 0; i < LENGTH(GETTERS); i++)
        memset(GETTERS[i](conn), '?', strlen(GETTERS[i](conn)));
    memset(PQhostaddr(conn), '?', strlen(PQhostaddr(conn)));
    check_kept(&kept, other);
    CHECK_STR(PQhostaddr(other), "127.0.0.1");
    for (PQconninfoOption *option = options; option->keyword; option++)
        CHECK(!option->val || !strchr(option->val, '?'));
    if (!PQcancelBlocking(request))
        FAIL("%s", PQcancelErrorMessage(request));
    PQcancelFinish(request);
    PQconninfoFree(options);
    PQfinish(conn);
    finish(&kept, other);
}

SCENARIOS(SCENARIO(across_polls_and_resets), SCENARIO(across_a_lost_connection),
          SCENARIO(across_a_reset_that_finds_no_address), SCENARIO(across_a_cancel_reset),
          SCENARIO(after_a_huge_error), SCENARIO(writing_to_one_changes_no_other))
