/* OXIPQ_STATEMENT_CACHE and savepoints behind poolers. Each prints whether anything went unwaited. */

#include "unwaited.h"

#define LOOKUP "SELECT a FROM fickle"

static bool is_on;

/* The argument is a command for an earlier connection, which may carry a probe. */
static void connect_once(void)
{
    PGconn *conn = connect_to_server();

    PQclear(PQexec(conn, argument(0)));
    PQfinish(conn);
}

static void query_like_pdo(PGconn *conn, const char *sql, const char *value)
{
    is_on |= LOCAL_PREPARE(conn, "pdo", sql);
    if (value)
        check_value(run(conn, "pdo"), value);
    else
        PQclear(CHECK_STATUS(run(conn, "pdo"), PGRES_COMMAND_OK));
    is_on |= LOCAL_QUERY(conn, "DEALLOCATE pdo");
}

static void requests(void)
{
    connect_once();
    for (int request = 0; request < 6; request++) {
        PGconn *conn = connect_to_server();

        EXEC(conn, "DELETE FROM work");
        for (int round = 0; round < 3; round++) {
            query_like_pdo(conn, "SELECT 1", "1");
            query_like_pdo(conn, "SELECT 2", "2");
            EXEC(conn, "BEGIN");
            is_on |= LOCAL_QUERY(conn, "SAVEPOINT a");
            query_like_pdo(conn, "INSERT INTO work VALUES (1)", NULL);
            is_on |= LOCAL_QUERY(conn, "RELEASE a;SAVEPOINT a");
            is_on |= LOCAL_PREPARE(conn, "plan", "INSERT INTO work VALUES (2)");
            PQclear(CHECK_STATUS(PQdescribePrepared(conn, "plan"), PGRES_COMMAND_OK));
            PQclear(CHECK_STATUS(run(conn, "plan"), PGRES_COMMAND_OK));
            is_on |= LOCAL_QUERY(conn, "SAVEPOINT q;DEALLOCATE \"plan\";RELEASE q");
            EXEC(conn, "ROLLBACK TO a");
            query_like_pdo(conn, "SELECT sum(n) FROM work", (const char *[]){"1", "2", "3"}[round]);
            EXEC(conn, "COMMIT");
        }
        query_like_pdo(conn, "SELECT 1", "1");
        PQfinish(conn);
    }
    puts(is_on ? "on" : "off");
}

static void a_parse_that_fails(void)
{
    connect_once();
    for (int i = 0; i < 4; i++) {
        PGconn *conn = connect_to_server();
        bool in_transaction = i % 2;

        EXEC(conn, "CREATE TABLE fickle AS SELECT 7 AS a");
        teach(conn, LOOKUP);
        EXEC(conn, "DROP TABLE fickle");
        if (in_transaction)
            EXEC(conn, "BEGIN; INSERT INTO work VALUES (9)");
        PGresult *result = PQprepare(conn, "s", LOOKUP, 0, NULL);

        if (PQresultStatus(result) == PGRES_COMMAND_OK) {
            is_on = true;
            PQclear(result);
            result = i / 2 ? PQdescribePrepared(conn, "s") : run(conn, "s");
            PQclear(PQexec(conn, "DEALLOCATE s"));
        }
        check_error(result, "42P01");
        if (in_transaction)
            PQclear(PQexec(conn, "COMMIT"));
        check_value(PQexec(conn, "SELECT count(*) FROM work WHERE n = 9"), "0");
        PQfinish(conn);
    }
    puts(is_on ? "on" : "off");
}

/* In transaction mode, the server still has the statements of the pooler's last client. */
static void another_clients_statement(void)
{
    PGconn *first = connect_to_server(), *second = connect_to_server();

    teach(second, "SELECT 1");
    LOCAL_PREPARE(first, "taken", "SELECT 2");
    check_error(PQprepare(second, "taken", "SELECT 1", 0, NULL), "42P05");
    PQfinish(first);
    PQfinish(second);
}

SCENARIOS(SCENARIO(requests), SCENARIO(a_parse_that_fails), SCENARIO(another_clients_statement))
