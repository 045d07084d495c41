/* psqlODBC, on one connection that the program keeps. __init__.py has the usage. */

#include <dlfcn.h>
#include <err.h>
#include <sql.h>
#include <sqlext.h>
#include <stdio.h>
#include <stdlib.h>

#include "../report.h"

static SQLHDBC connection;

static void check(SQLRETURN status, SQLSMALLINT kind, SQLHANDLE handle)
{
    SQLCHAR state[6] = "", message[512] = "";

    if (!SQL_SUCCEEDED(status)) {
        SQLGetDiagRec(kind, handle, 1, state, NULL, message, sizeof message, NULL);
        errx(1, "%s %s", state, message);
    }
}

static void connect_to_shop(void)
{
    SQLHENV environment;
    char text[1024];

    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER) SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    /* The driver's own default is no TLS. */
    snprintf(text, sizeof text,
             "Driver=PostgreSQL Unicode;Server=%s;Port=%s;Database=%s;Uid=%s;Pwd=%s;SSLmode=prefer",
             getenv("PGHOST"), getenv("PGPORT"), getenv("PGDATABASE"), getenv("PGUSER"),
             getenv("PGPASSWORD"));
    check(SQLDriverConnect(connection, NULL, (SQLCHAR *) text, SQL_NTS, NULL, 0, NULL,
                           SQL_DRIVER_NOPROMPT),
          SQL_HANDLE_DBC, connection);
}

/* Prepares and executes, as pyodbc and PHP's odbc do with a query that has parameters. */
static SQLHSTMT execute(const char *sql, int count, SQLINTEGER *values)
{
    SQLHSTMT statement;

    SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement);
    check(SQLPrepare(statement, (SQLCHAR *) sql, SQL_NTS), SQL_HANDLE_STMT, statement);
    for (int i = 0; i < count; i++)
        SQLBindParameter(statement, i + 1, SQL_PARAM_INPUT, SQL_C_SLONG, SQL_INTEGER, 0, 0,
                         &values[i], 0, NULL);
    check(SQLExecute(statement), SQL_HANDLE_STMT, statement);
    return statement;
}

static void look_up(const char *sql, SQLINTEGER id)
{
    SQLHSTMT statement = execute(sql, 1, &id);
    char value[64];

    check(SQLFetch(statement), SQL_HANDLE_STMT, statement);
    check(SQLGetData(statement, 1, SQL_C_CHAR, value, sizeof value, NULL), SQL_HANDLE_STMT,
          statement);
    printf("%s ", value);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
}

static long change(const char *sql, int count, SQLINTEGER *values)
{
    SQLHSTMT statement = execute(sql, count, values);
    SQLLEN rows;

    check(SQLRowCount(statement, &rows), SQL_HANDLE_STMT, statement);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    return rows;
}

static void set_autocommit(SQLULEN mode)
{
    check(SQLSetConnectAttr(connection, SQL_ATTR_AUTOCOMMIT, (SQLPOINTER) mode, 0), SQL_HANDLE_DBC,
          connection);
}

static void answer(int number)
{
    SQLINTEGER customer = number % 1000, product = 7 * number % 1000;

    look_up("SELECT name FROM customers WHERE id = ?", customer);
    look_up("SELECT title FROM products WHERE id = ?", product);
    look_up("SELECT shelf FROM stock WHERE id = ?", product);
    set_autocommit(SQL_AUTOCOMMIT_OFF);
    change("INSERT INTO orders (customer, product) VALUES (?, ?)", 2,
           (SQLINTEGER[]) {customer, product});
    long changed = change("UPDATE stock SET units = units - 1 WHERE id = ?", 1, &product);
    check(SQLEndTran(SQL_HANDLE_DBC, connection, SQL_COMMIT), SQL_HANDLE_DBC, connection);
    set_autocommit(SQL_AUTOCOMMIT_ON);
    printf("%ld\n", changed);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: odbc COUNT");
    int count = atoi(argv[1]);

    connect_to_shop();
    answer(0);
    start_measuring();
    for (int number = 1; number <= count; number++)
        answer(number);
    report(count, dlsym(dlopen("libpq.so.5", RTLD_LAZY | RTLD_NOLOAD), "PQexec"));
    SQLDisconnect(connection);
    return 0;
}
