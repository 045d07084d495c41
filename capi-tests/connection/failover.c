/* What the tests of failover and of the connect event need beyond login.c. */

#include "support/test.h"
#include "support/usage.h"

#include <poll.h>
#include <unistd.h>

static void other_ways(void)
{
    PQfinish(PQconnectStart(test_conninfo()));

    PGconn *conn = connect_to_server();
    PQreset(conn);
    PGcancelConn *cancel = PQcancelCreate(conn);
    CHECK(PQcancelBlocking(cancel));
    PQcancelFinish(cancel);
    PQfinish(conn);
}

/* Prints the port that is reached, and resets for each line of standard input. */
static void resetting(void)
{
    PGconn *conn = connect_to_server();

    for (;;) {
        CHECK_INT(PQstatus(conn), CONNECTION_OK);
        printf("%s\n", PQport(conn));
        fflush(stdout);
        if (getchar() == EOF)
            break;
        PQreset(conn);
    }
    PQfinish(conn);
}

/* Drops one connect while two addresses race, and lets another run to its end. */
static void racing(void)
{
    int before = count_descriptors();
    PGconn *conn = PQconnectStart(test_conninfo());

    while (strstr(PQerrorMessage(conn), "no answer") == NULL) {
        PostgresPollingStatusType next = PQconnectPoll(conn);
        CHECK(next == PGRES_POLLING_READING);
        poll(NULL, 0, 10);
    }
    /* Two sockets, the one that PQsocket() shows, and one that all connects share. */
    CHECK_INT(count_descriptors(), before + 4);
    PQfinish(conn);
    CHECK_INT(count_descriptors(), before);

    conn = connect_to_server();
    CHECK_INT(count_descriptors(), before + 1);
    PQfinish(conn);
}

/* The parent exits, and with it the thread that would have ended the pause. */
static void forking_in_a_pause(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    for (bool has_forked = false; status != PGRES_POLLING_OK;) {
        wait_for_socket(conn, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        CHECK((status = PQconnectPoll(conn)) != PGRES_POLLING_FAILED);
        if (!has_forked && strstr(PQerrorMessage(conn), "not now")) {
            if (fork() != 0)
                _exit(0);
            has_forked = true;
            fputs("the child ", stdout);
        }
    }
    puts("connected");
    PQfinish(conn);
}

/*
 * Polls as a driver does that has its own timeout, in milliseconds, for each wait. Each line of
 * standard input is a connection string. With a second argument, it never finishes a connect that
 * it gives up on. Prints the outcome.
 */
static void with_own_timeout(void)
{
    static PGconn *garbage[10];
    size_t count = 0;
    char line[1000];

    while (fgets(line, sizeof line, stdin)) {
        PGconn *conn = PQconnectStart(line);
        PostgresPollingStatusType status = PGRES_POLLING_WRITING;

        while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
            struct pollfd wait = {PQsocket(conn), status == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};

            if (poll(&wait, 1, number_argument(0)) == 0)
                break;
            status = PQconnectPoll(conn);
        }
        if (status == PGRES_POLLING_OK)
            puts(PQport(conn));
        else if (status == PGRES_POLLING_FAILED)
            puts(strstr(PQerrorMessage(conn), "gave up early") ? "early" : "failed");
        else
            puts("abandoned");
        fflush(stdout);
        if (argument_count() > 1)
            garbage[count++] = conn;
        else
            PQfinish(conn);
    }
    while (count > 0)
        PQfinish(garbage[--count]);
}

SCENARIOS(SCENARIO(other_ways), SCENARIO(resetting), SCENARIO(racing), SCENARIO(forking_in_a_pause),
          SCENARIO(with_own_timeout))
