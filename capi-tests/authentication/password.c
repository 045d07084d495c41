/* Hashing and changing passwords. The server wants SCRAM from all but the superuser. */

#include "support/test.h"

static bool can_log_in(const char *user, const char *password)
{
    const char *keywords[] = {"dbname", "user", "password", NULL};
    const char *values[] = {test_conninfo(), user, password, NULL};
    PGconn *conn = PQconnectdbParams(keywords, values, 1);
    bool accepted = PQstatus(conn) == CONNECTION_OK;

    PQfinish(conn);
    return accepted;
}

static void check_hash(char *hash, const char *start)
{
    CHECK(hash && strncmp(hash, start, strlen(start)) == 0);
    SHOW_INT(strlen(hash));
    PQfreemem(hash);
}

static void md5(void)
{
    const char *abc = "md5900150983cd24fb0d6963f7d28e17f72";
    PGconn *conn = connect_to_server();

    check_hash(PQencryptPassword("ab", "c"), abc);
    check_hash(PQencryptPassword("", ""), "md5d41d8cd98f00b204e9800998ecf8427e");
    check_hash(PQencryptPasswordConn(conn, "ab", "c", "md5"), abc);
    check_hash(PQencryptPasswordConn(conn, "ab", "c", "on"), abc);
    check_hash(PQencryptPasswordConn(conn, "ab", "c", "off"), abc);
    EXEC(conn, "SET password_encryption = md5");
    check_hash(PQencryptPasswordConn(conn, "ab", "c", NULL), abc);
    PQfinish(conn);
}

static void scram(void)
{
    PGconn *conn = connect_to_server();

    check_hash(PQencryptPasswordConn(conn, "pw", "u", NULL), "SCRAM-SHA-256$4096:");
    EXEC(conn, "SET scram_iterations = 7");
    char *first = PQencryptPasswordConn(conn, "pw", "u", "scram-sha-256");
    char *second = PQencryptPasswordConn(conn, "pw", NULL, "scram-sha-256");
    CHECK(strcmp(first, second) != 0);
    check_hash(first, "SCRAM-SHA-256$7:");
    check_hash(second, "SCRAM-SHA-256$7:");
    PQfinish(conn);
}

static void change(void)
{
    const char *user = "odd \"name\"";
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE USER \"odd \"\"name\"\"\" PASSWORD 'old'");
    CHECK(can_log_in(user, "old"));
    print_and_clear(CHECK_STATUS(PQchangePassword(conn, user, "it's \xc2\xaa"), PGRES_COMMAND_OK));
    CHECK(!can_log_in(user, "old"));
    CHECK(can_log_in(user, "it's a"));
    EXEC(conn, "DROP USER \"odd \"\"name\"\"\"");
    print_and_clear(CHECK_STATUS(PQchangePassword(conn, user, "new"), PGRES_FATAL_ERROR));
    PQfinish(conn);
}

static void refusals(void)
{
    PGconn *conn = connect_to_server();

    CHECK(!PQencryptPasswordConn(NULL, "pw", "u", "md5"));
    CHECK(!PQchangePassword(NULL, "u", "pw"));
    CHECK(!PQencryptPasswordConn(conn, "pw", "u", "MD5"));
    CHECK_STR(PQerrorMessage(conn), "unrecognized password encryption algorithm \"MD5\"\n");
    CHECK(!PQchangePassword(conn, "cut off \xe2\x82", "pw"));
    SHOW_STR(PQerrorMessage(conn));

    PQclear(PQexec(conn, "BEGIN; SELECT 1 / 0"));
    CHECK(!PQchangePassword(conn, "u", "pw"));
    CHECK_CONTAINS(PQerrorMessage(conn), "current transaction is aborted");
    check_hash(PQencryptPasswordConn(conn, "pw", "u", "md5"), "md5");
    CHECK_STR(PQerrorMessage(conn), "");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(md5), SCENARIO(scram), SCENARIO(change), SCENARIO(refusals))
