/* PQreset after the password has changed, on the server and in the file. */

#include "support/test.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

static void save_password(const char *password)
{
    FILE *file = fopen(".pgpass", "w");
    CHECK(file);
    fprintf(file, "elsewhere:*:*:*:other\n*:*:*:*:%s\n", password);
    CHECK_INT(fclose(file), 0);
}

static void rotate(PGconn *conn, const char *password)
{
    PQclear(CHECK_STATUS(PQchangePassword(conn, PQuser(conn), password), PGRES_COMMAND_OK));
    save_password(password);
}

static void expect_login(PGconn *conn, const char *password)
{
    CHECK_STR(PQerrorMessage(conn), "");
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    CHECK_STR(PQpass(conn), password);
}

static void reset_by_polling(PGconn *conn)
{
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;
    CHECK_INT(PQresetStart(conn), 1);
    while (next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING) {
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = PQresetPoll(conn);
    }
}

/* The argument is a connection string for a user whose password is "first". */
static void rotated(void)
{
    umask(077);
    PGconn *conn = PQconnectdb(argument(0));
    CHECK(PQconnectionNeedsPassword(conn));
    save_password("first");
    PQreset(conn);
    expect_login(conn, "first");

    const char *first = PQpass(conn);
    PQreset(conn);
    CHECK(PQpass(conn) == first);
    rotate(conn, "second");
    PQreset(conn);
    expect_login(conn, "second");
    rotate(conn, "third");
    reset_by_polling(conn);
    expect_login(conn, "third");
    CHECK_STR(first, "first");

    save_password("wrong");
    PQreset(conn);
    CHECK_CONTAINS(PQerrorMessage(conn), "password retrieved from file");
    save_password("third");
    PQreset(conn);
    rotate(conn, "first");
    PQfinish(conn);
}

static void no_longer_usable(void)
{
    umask(077);
    save_password("first");
    PGconn *conn = PQconnectdb(argument(0));

    save_password("wrong");
    CHECK_INT(chmod(".pgpass", 0644), 0);
    PQreset(conn);
    expect_login(conn, "first");
    CHECK_INT(unlink(".pgpass"), 0);
    PQreset(conn);
    expect_login(conn, "first");
    CHECK_INT(mkfifo(".pgpass", 0600), 0);
    PQreset(conn);
    expect_login(conn, "first");
    CHECK_INT(unlink(".pgpass"), 0);
    PQfinish(conn);
}

static void given(void)
{
    umask(077);
    setenv("PGPASSWORD", "first", 1);
    setenv("PGPASSFILE", ".pgpass", 1);
    PGconn *conn = PQconnectdb(argument(0));
    save_password("wrong");
    PQreset(conn);
    expect_login(conn, "first");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(rotated), SCENARIO(no_longer_usable), SCENARIO(given))
