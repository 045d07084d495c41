/* psqlODBC with a text that has parsed before, and whose table another session then drops. */

#include <err.h>
#include <sql.h>
#include <sqlext.h>
#include <stdio.h>

static SQLHDBC connect_to(SQLHENV environment, char *text)
{
    SQLHDBC connection;

    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    if (!SQL_SUCCEEDED(SQLDriverConnect(connection, NULL, (SQLCHAR *) text, SQL_NTS, NULL, 0, NULL,
                                        SQL_DRIVER_NOPROMPT)))
        errx(1, "could not connect");
    return connection;
}

/* Prints the first value, the SQLSTATE or "done". A question mark stands for 7. */
static void run(SQLHDBC connection, const char *sql)
{
    SQLHSTMT statement;
    SQLCHAR outcome[64] = "done";
    SQLINTEGER seven = 7;

    SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement);
    SQLPrepare(statement, (SQLCHAR *) sql, SQL_NTS);
    SQLBindParameter(statement, 1, SQL_PARAM_INPUT, SQL_C_SLONG, SQL_INTEGER, 0, 0, &seven, 0, NULL);
    if (SQLExecute(statement) == SQL_ERROR)
        SQLGetDiagRec(SQL_HANDLE_STMT, statement, 1, outcome, NULL, NULL, 0, NULL);
    else if (SQL_SUCCEEDED(SQLFetch(statement)))
        SQLGetData(statement, 1, SQL_C_CHAR, outcome, sizeof outcome, NULL);
    printf("%s: %s\n", sql, outcome);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
}

/* The argument is a connection string. */
int main(int argc, char **argv)
{
    const char *look_up = "SELECT a FROM fickle WHERE a = ?";
    SQLHENV environment;

    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER) SQL_OV_ODBC3, 0);
    SQLHDBC db = connect_to(environment, argv[argc - 1]);
    SQLHDBC other = connect_to(environment, argv[argc - 1]);

    run(other, "CREATE TABLE work (n int)");
    for (int round = 0; round < 3; round++) {
        run(other, "CREATE TABLE fickle AS SELECT 7 AS a");
        run(db, look_up);
        run(other, "DROP TABLE fickle");
        if (round > 0)
            SQLSetConnectAttr(db, SQL_ATTR_AUTOCOMMIT, (SQLPOINTER) SQL_AUTOCOMMIT_OFF, 0);
        /* The driver undoes only the statement that fails. */
        run(db, "INSERT INTO work VALUES (?)");
        run(db, look_up);
        run(db, "INSERT INTO work VALUES (?)");
        printf("commit: %d\n", SQLEndTran(SQL_HANDLE_DBC, db, SQL_COMMIT));
        SQLSetConnectAttr(db, SQL_ATTR_AUTOCOMMIT, (SQLPOINTER) SQL_AUTOCOMMIT_ON, 0);
    }
    run(other, "SELECT count(*) FROM work");
    SQLDisconnect(db);
    SQLDisconnect(other);
    return 0;
}
