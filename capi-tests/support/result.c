#include "test.h"

PGresult *check_status(const char *file, int line, PGresult *result, ExecStatusType status)
{
    if (!result)
        fail_at(file, line, "the result is NULL, not %s", PQresStatus(status));
    if (PQresultStatus(result) != status)
        fail_at(file, line, "the result is %s, not %s\n%s", PQresStatus(PQresultStatus(result)),
                PQresStatus(status), PQresultErrorMessage(result));
    return result;
}

static void print_columns(const PGresult *result)
{
    for (int column = 0; column < PQnfields(result); column++) {
        const char *name = PQfname(result, column);

        fputs("  column ", stdout);
        print_quoted(name, name ? strlen(name) : 0);
        printf(" type %u size %d modifier %d format %d\n", PQftype(result, column),
               PQfsize(result, column), PQfmod(result, column), PQfformat(result, column));
    }
}

static void print_row(const PGresult *result, int row)
{
    fputs("  row", stdout);
    for (int column = 0; column < PQnfields(result); column++) {
        putchar(' ');
        print_quoted(PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column),
                     PQgetlength(result, row, column));
    }
    putchar('\n');
}

void print_result(const PGresult *result)
{
    if (!result) {
        puts("NULL");
        return;
    }

    const char *tag = PQcmdStatus((PGresult *) result);
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    puts(PQresStatus(PQresultStatus(result)));
    if (*tag)
        print_string("  tag", tag);
    if (sqlstate)
        print_string("  sqlstate", sqlstate);
    if (*PQresultErrorMessage(result))
        print_string("  error", PQresultErrorMessage(result));
    for (int parameter = 0; parameter < PQnparams(result); parameter++)
        printf("  parameter type %u\n", PQparamtype(result, parameter));
    print_columns(result);
    for (int row = 0; row < PQntuples(result); row++)
        print_row(result, row);
}

void print_and_clear(PGresult *result)
{
    print_result(result);
    PQclear(result);
}
