/* Notices and notifications: when they are delivered, and to whom. */

#include <poll.h>

#include "support/pipeline.h"

static const char raise_notice[] = "DO 'BEGIN RAISE NOTICE ''hello'' USING hint = ''wave''; END'";

static PQnoticeReceiver default_receiver;
static int received;

static void receive(void *conn, const PGresult *notice)
{
    received++;
    CHECK_INT(PQresultStatus(notice), PGRES_NONFATAL_ERROR);
    SHOW_STR(PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED));
    SHOW_STR(PQresultErrorField(notice, PG_DIAG_SQLSTATE));
    SHOW_STR(PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
    SHOW_INT(PQtransactionStatus(conn));
    default_receiver(NULL, notice);
}

static void process(void *label, const char *text)
{
    print_string(label, text);
}

static void hooks(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    EXEC(conn, raise_notice);
    PQnoticeProcessor to_stderr = PQsetNoticeProcessor(conn, process, "processed");
    CHECK(to_stderr && PQsetNoticeProcessor(conn, NULL, "ignored") == process);
    to_stderr(NULL, "called directly\n");
    start_trace(conn);
    EXEC(conn, raise_notice);

    default_receiver = PQsetNoticeReceiver(conn, receive, conn);
    CHECK(default_receiver && PQsetNoticeReceiver(conn, NULL, NULL) == receive);
    PGresult *result = CHECK_STATUS(PQexec(conn, raise_notice), PGRES_COMMAND_OK);
    CHECK_INT(received, 1);

    /* A result keeps the hooks that it was made with. */
    PQsetNoticeReceiver(conn, default_receiver, NULL);
    CHECK(!PQfname(result, 0));
    CHECK_INT(received, 2);
    PQclear(result);
    PQfinish(conn);
}

static void wait_until_readable(PGconn *conn)
{
    CHECK(wait_for_socket(conn, POLLIN) && PQconsumeInput(conn));
}

static void only_parsing_delivers(void)
{
    PGconn *conn = connect_to_server();
    default_receiver = PQsetNoticeReceiver(conn, receive, conn);
    CHECK(PQsendQuery(conn, raise_notice));
    wait_until_readable(conn);
    CHECK(PQflush(conn) == 0 && received == 0);
    while (PQisBusy(conn))
        wait_until_readable(conn);
    CHECK_INT(received, 1);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
}

static void error_while_idle_is_a_notice(void)
{
    PGconn *conn = connect_to_server();
    default_receiver = PQsetNoticeReceiver(conn, receive, conn);
    EXEC(conn, "SET idle_session_timeout = 50");
    while (!received) {
        wait_until_readable(conn);
        CHECK(!PQisBusy(conn));
    }
    CHECK(wait_for_socket(conn, POLLIN) && !PQconsumeInput(conn));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    SHOW_STR(PQerrorMessage(conn));
    EXPECT_NULL(conn);
    PQfinish(conn);
}

static void notifications(void)
{
    PGconn *listener = connect_to_server(), *sender = connect_to_server();
    EXEC(listener, "LISTEN news; LISTEN \"Other\"");
    CHECK(PQnotifies(listener) == NULL);
    EXEC(sender, "NOTIFY news, 'first'; NOTIFY \"Other\"");

    PGnotify *first, *second;
    while (!(first = PQnotifies(listener)))
        wait_until_readable(listener);
    /* One that arrives during a query waits for its turn. */
    EXEC(listener, "NOTIFY news, 'own'");
    CHECK((second = PQnotifies(listener)));
    CHECK(!strcmp(first->relname, "news") && !strcmp(first->extra, "first") && !first->next);
    CHECK(!strcmp(second->relname, "Other") && !*second->extra && !second->next);
    CHECK_INT(second->be_pid, PQbackendPID(sender));
    free(first);
    PQfreeNotify(second);

    PGnotify *own = PQnotifies(listener);
    CHECK(own && !strcmp(own->extra, "own") && PQnotifies(listener) == NULL);
    PQfinish(listener);
    PQfinish(sender);
#undef PQfreeNotify
    extern void PQfreeNotify(PGnotify *);
    PQfreeNotify(own);
}

SCENARIOS(SCENARIO(hooks), SCENARIO(only_parsing_delivers), SCENARIO(error_while_idle_is_a_notice),
          SCENARIO(notifications))
