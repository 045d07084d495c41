/* Opening, inspecting, resetting and closing a connection. */

#include "support/options.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

static void show(const PGconn *conn)
{
    SHOW_INT(PQstatus(conn));
    SHOW_STR(PQerrorMessage(conn));
    SHOW_STR(PQdb(conn));
    SHOW_STR(PQuser(conn));
    SHOW_STR(PQpass(conn));
    SHOW_STR(PQhost(conn));
    SHOW_STR(PQhostaddr(conn));
    SHOW_STR(PQport(conn));
    SHOW_STR(PQtty(conn));
    SHOW_STR(PQoptions(conn));
    SHOW_INT(PQtransactionStatus(conn));
    SHOW_STR(PQparameterStatus(conn, "server_encoding"));
    SHOW_INT(PQprotocolVersion(conn));
    SHOW_INT(PQfullProtocolVersion(conn));
    SHOW_INT(PQserverVersion(conn));
    SHOW_INT(PQsocket(conn) >= 0);
    SHOW_INT(PQbackendPID(conn) > 0);
    SHOW_INT(PQconnectionNeedsPassword(conn));
    SHOW_INT(PQconnectionUsedPassword(conn));
    SHOW_INT(PQconnectionUsedGSSAPI(conn));
}

static void show_options(PGconn *conn)
{
    PQconninfoOption *options = PQconninfo(conn);

    for (const PQconninfoOption *option = options; option->keyword; option++)
        if (!is_new_in_19(option))
            print_string(option->keyword, option->val);
    PQconninfoFree(options);
}

static PGconn *start_with(const char *options)
{
    char conninfo[1024];

    snprintf(conninfo, sizeof conninfo, "%s %s", test_conninfo(), options);
    return PQconnectStart(conninfo);
}

/* Polls to the end, and prints each new status. */
static void follow(PGconn *conn, PostgresPollingStatusType (*poll)(PGconn *))
{
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;
    ConnStatusType shown = CONNECTION_BAD;

    while (next != PGRES_POLLING_OK) {
        CHECK(next != PGRES_POLLING_FAILED);
        /* Whether the greeting arrives in one piece depends on timing. */
        if (PQstatus(conn) != shown && PQstatus(conn) != CONNECTION_AUTH_OK)
            printf("status %d, waiting for %d\n", shown = PQstatus(conn), next);
        CHECK_STR(PQhostaddr(conn), "127.0.0.1");
        CHECK_INT(PQbackendPID(conn), 0);
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_UNKNOWN);
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = poll(conn);
    }
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
}

static void null_handles(void)
{
    show(NULL);
    CHECK_INT(PQstatus(NULL), CONNECTION_BAD);
    CHECK_INT(PQconnectPoll(NULL), PGRES_POLLING_FAILED);
    CHECK_INT(PQresetStart(NULL), 0);
    CHECK_INT(PQresetPoll(NULL), PGRES_POLLING_FAILED);
    CHECK(!PQconninfo(NULL));
    PQreset(NULL);
    PQfinish(NULL);
}

static void status(void)
{
    PGconn *conn = connect_with("password=unused options=-cgeqo=off");
    PGresult *row = PQexec(conn, "SELECT pg_backend_pid(), current_setting('server_version_num')");

    show(conn);
    show_options(conn);
    CHECK_STR(PQpass(conn), "unused");
    CHECK_INT(PQbackendPID(conn), atoi(PQgetvalue(row, 0, 0)));
    CHECK_INT(PQserverVersion(conn), atoi(PQgetvalue(row, 0, 1)));
    CHECK(!PQparameterStatus(conn, NULL) && !PQparameterStatus(conn, "absent"));
    PQclear(row);

    CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
    EXEC(conn, "BEGIN; SET application_name = renamed");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
    CHECK_STR(PQparameterStatus(conn, "application_name"), "renamed");
    CHECK(PQsendQuery(conn, "SELECT 1 / 0"));
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_ACTIVE);
    while ((row = PQgetResult(conn)))
        PQclear(row);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
    PQfinish(conn);
}

static void rejected_options(void)
{
    const char *faults[] = {"unknown=1", "sslmode=often", "port=1,2"};

    for (size_t i = 0; i < LENGTH(faults); i++) {
        PGconn *conn = start_with(faults[i]);

        CHECK_INT(PQstatus(conn), CONNECTION_BAD);
        show(conn);
        show_options(conn);
        CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_FAILED);
        CHECK_INT(PQresetStart(conn), 0);
        PQreset(conn);
        show(conn);
        PQfinish(conn);
    }
}

static void polling(void)
{
    PGconn *conn = start_with("sslmode=disable gssencmode=disable");
    int socket = PQsocket(conn);

    show(conn);
    CHECK(!PQexec(conn, "SELECT 1"));
    SHOW_STR(PQerrorMessage(conn));
    follow(conn, PQconnectPoll);
    CHECK_INT(PQsocket(conn), socket);
    show(conn);
    PQfinish(conn);

    const char *keywords[] = {"dbname", "sslmode", "application_name", NULL};
    const char *values[] = {test_conninfo(), "disable", "by pairs", NULL};
    conn = PQconnectStartParams(keywords, values, 1);
    follow(conn, PQconnectPoll);
    CHECK_STR(PQparameterStatus(conn, "application_name"), "by pairs");
    PQfinish(conn);

    /* Giving up half way is allowed. */
    PQfinish(start_with(""));
}

static void old_style_login(void)
{
    PGconn *first = connect_to_server();
    PGconn *conn = PQsetdbLogin(PQhost(first), PQport(first), "-cgeqo=off", "ignored", "template1",
                                PQuser(first), "unused");

    show(conn);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    CHECK_STR(PQdb(conn), "template1");
    PQfinish(conn);

    conn = PQsetdb(NULL, NULL, NULL, NULL, test_conninfo());
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQfinish(conn);
    PQfinish(first);
}

/* Taking the address of PQresetPoll itself would hide it from the record of calls. */
static PostgresPollingStatusType poll_reset(PGconn *conn)
{
    return PQresetPoll(conn);
}

static void reset(void)
{
    PGconn *conn = connect_with("sslmode=disable");
    const char *user = PQuser(conn);
    int first_pid = PQbackendPID(conn);

    EXEC(conn, "LISTEN here; NOTIFY here; SET application_name = before");
    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK(PQenterPipelineMode(conn));
    PQreset(conn);
    show(conn);
    CHECK(PQbackendPID(conn) != first_pid);
    CHECK(PQuser(conn) == user);
    CHECK(!PQisnonblocking(conn) && !PQnotifies(conn));
    CHECK_INT(PQpipelineStatus(conn), PQ_PIPELINE_OFF);
    CHECK_STR(PQparameterStatus(conn, "application_name"), "");

    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    show(conn);
    CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_FAILED);
    CHECK_INT(PQresetStart(conn), 1);
    follow(conn, poll_reset);
    EXEC(conn, "DO 'BEGIN RAISE NOTICE ''the notice processor is kept''; END'");
    PQfinish(conn);
}

/* The variables that stand for an option, such as PGAPPNAME, are read only once. */
static void a_reset_reads_three_variables_again(void)
{
    setenv("PGTZ", "Asia/Tokyo", 1);
    setenv("PGGEQO", "off", 1);
    setenv("PGAPPNAME", "first", 1);
    PGconn *conn = connect_to_server();
    PGcancelConn *cancel = PQcancelCreate(conn);

    setenv("PGTZ", "Europe/Oslo", 1);
    setenv("PGDATESTYLE", "German", 1);
    unsetenv("PGGEQO");
    setenv("PGAPPNAME", "second", 1);
    PQreset(conn);
    CHECK_STR(PQparameterStatus(conn, "TimeZone"), "Europe/Oslo");
    CHECK_STR(PQparameterStatus(conn, "DateStyle"), "German, DMY");
    CHECK_STR(PQparameterStatus(conn, "application_name"), "first");
    PGresult *geqo = CHECK_STATUS(PQexec(conn, "SHOW geqo"), PGRES_TUPLES_OK);
    CHECK_STR(PQgetvalue(geqo, 0, 0), "on");
    print_and_clear(geqo);
    PQcancelFinish(cancel);
    PQfinish(conn);
}

static void traced_reset(void)
{
    PGconn *conn = connect_with("sslmode=disable max_protocol_version=3.0");

    start_trace(conn);
    PQreset(conn);
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    PQfinish(conn);
}

static int socket_option(PGconn *conn, int level, int name)
{
    int value;
    socklen_t length = sizeof value;

    CHECK_INT(getsockopt(PQsocket(conn), level, name, &value, &length), 0);
    return value;
}

static void socket_options(void)
{
    PGconn *conn = connect_with(
        "keepalives_idle=11 keepalives_interval=12 keepalives_count=13 tcp_user_timeout=14000");

    CHECK(fcntl(PQsocket(conn), F_GETFL) & O_NONBLOCK);
    CHECK(fcntl(PQsocket(conn), F_GETFD) & FD_CLOEXEC);
    CHECK(socket_option(conn, IPPROTO_TCP, TCP_NODELAY));
    CHECK(socket_option(conn, SOL_SOCKET, SO_KEEPALIVE));
    CHECK_INT(socket_option(conn, IPPROTO_TCP, TCP_KEEPIDLE), 11);
    CHECK_INT(socket_option(conn, IPPROTO_TCP, TCP_KEEPINTVL), 12);
    CHECK_INT(socket_option(conn, IPPROTO_TCP, TCP_KEEPCNT), 13);
    CHECK_INT(socket_option(conn, IPPROTO_TCP, TCP_USER_TIMEOUT), 14000);
    PQfinish(conn);

    conn = connect_with("keepalives=0 keepalives_idle=unread tcp_user_timeout=14000");
    CHECK(!socket_option(conn, SOL_SOCKET, SO_KEEPALIVE));
    CHECK_INT(socket_option(conn, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(null_handles), SCENARIO(status), SCENARIO(rejected_options), SCENARIO(polling),
          SCENARIO(old_style_login), SCENARIO(reset), SCENARIO(traced_reset),
          SCENARIO(a_reset_reads_three_variables_again), SCENARIO(socket_options))
