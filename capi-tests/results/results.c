/* Reading, building and copying results, and what programs assume about their memory. */

#include <pthread.h>

#include "support/pipeline.h"

/* Exported, but in no header. */
extern char *const pgresStatus[];

static void columns(void)
{
    PGconn *conn = connect_to_server();
    EXEC(conn, "CREATE TEMP TABLE t (id int8, \"Mixed\" varchar(9), \"a\"\"b\" text)");
    PGresult *result = PQexec(conn, "SELECT *, 1 AS mixed, 't'::regclass::oid AS id FROM t");
    PGresult *oid = CHECK_STATUS(PQexec(conn, "SELECT 't'::regclass::oid"), PGRES_TUPLES_OK);
    CHECK_INT(PQnfields(CHECK_STATUS(result, PGRES_TUPLES_OK)), 5);
    CHECK_INT(PQftable(result, 1), atooid(PQgetvalue(oid, 0, 0)));
    CHECK_INT(PQftable(result, 3), InvalidOid);
    CHECK(PQftablecol(result, 1) == 2 && PQftablecol(result, 3) == 0);
    CHECK(PQftype(result, 0) == 20 && PQfsize(result, 0) == 8 && PQfmod(result, 0) == -1);
    CHECK(PQfsize(result, 1) == -1 && PQfmod(result, 1) == 13 && PQfformat(result, 1) == 0);
    CHECK(PQfnumber(result, "ID") == 0 && PQfnumber(result, "Mixed") == 3);
    CHECK(PQfnumber(result, "\"Mixed\"") == 1 && PQfnumber(result, "\"M\"IXED") == 1);
    CHECK(PQfnumber(result, "\"a\"\"b\"") == 2 && PQfnumber(result, "\"a\"\"b") == 2);
    CHECK(PQfnumber(result, "a\"b") == -1 && PQfnumber(result, "i") == -1);
    CHECK(PQfnumber(result, "") == -1 && PQfnumber(result, NULL) == -1);
    PQclear(oid);
    PQclear(result);
    PQfinish(conn);
}

static void print_without_columns(PGresult *result)
{
    CHECK_INT(PQnfields(result), 0);
    CHECK(!PQfname(result, 0) && PQfnumber(result, "n") == -1 && !PQbinaryTuples(result));
    printf("%s: %d rows\n", PQresStatus(PQresultStatus(result)), PQntuples(result));
    PQclear(result);
}

static void no_columns(void)
{
    const char *query = "SELECT FROM generate_series(1, 13)";
    PGconn *conn = connect_to_server();
    PGresult *result = CHECK_STATUS(PQexec(conn, query), PGRES_TUPLES_OK);
    CHECK(PQsetResultAttrs(result, 0, NULL));
    CHECK_INT(PQntuples(result), 13);
    print_without_columns(PQcopyResult(result, PG_COPYRES_ATTRS));
    print_without_columns(result);

    for (int rows = 1; rows <= 6; rows++) {
        CHECK(PQsendQuery(conn, query));
        CHECK(rows == 1 ? PQsetSingleRowMode(conn) : PQsetChunkedRowsMode(conn, rows));
        while ((result = PQgetResult(conn)))
            print_without_columns(result);
    }

    PQclear(CHECK_STATUS(PQprepare(conn, "", query, 0, NULL), PGRES_COMMAND_OK));
    result = CHECK_STATUS(PQdescribePrepared(conn, ""), PGRES_COMMAND_OK);
    CHECK(PQresultMemorySize(result) < 256);
    print_without_columns(result);
    print_without_columns(CHECK_STATUS(PQexec(conn, "COPY (SELECT) TO STDOUT"), PGRES_COPY_OUT));
    PQfinish(conn);
}

/* For each length, a name for each place at which it can differ, and last the name of all x. */
static void similar_names(void)
{
    enum { LONGEST = 26, COUNT = LONGEST * (LONGEST + 3) / 2 };
    static char names[COUNT][LONGEST + 1];
    static PGresAttDesc described[COUNT];
    PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    int count = 0;

    for (int length = LONGEST; length > 0; length--)
        for (int place = 0; place <= length; place++, count++) {
            described[count].name = memset(names[count], 'x', length);
            if (place < length)
                names[count][place] = 'y';
        }
    CHECK(PQsetResultAttrs(result, count, described));
    for (int column = 0; column < COUNT; column++)
        CHECK_INT(PQfnumber(result, names[column]), column);
    CHECK_INT(PQfnumber(result, "a name that would end after the last column's"), -1);
    PQclear(result);
}

static void out_of_range(void)
{
    PGconn *conn = connect_to_server();
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT 1, 2"), PGRES_TUPLES_OK);
    const int wrong[] = {-1, 2, INT32_MIN, INT32_MAX};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        int n = wrong[i];
        CHECK(!PQfname(result, n) && !PQftable(result, n) && !PQftablecol(result, n));
        CHECK(!PQfformat(result, n) && !PQftype(result, n) && !PQfsize(result, n));
        CHECK(!PQfmod(result, n) && !PQparamtype(result, n));
        CHECK(!PQgetvalue(result, n, 0) && !PQgetvalue(result, 0, n) && !PQgetvalue(result, n, n));
        CHECK(!PQgetlength(result, n, 0) && PQgetisnull(result, 0, n) == 1);
        CHECK(!PQsetvalue(result, n, 0, "", 0) && !PQsetvalue(result, n, n, "", 0));
    }
    PQclear(result);
    PQfinish(conn);
}

static void null_result(void)
{
    CHECK_INT(PQresultStatus(NULL), PGRES_FATAL_ERROR);
    CHECK_STR(PQresultErrorMessage(NULL), "");
    CHECK(!PQresultErrorField(NULL, PG_DIAG_SQLSTATE) && !PQcmdStatus(NULL) && !PQoidValue(NULL));
    CHECK(!*PQcmdTuples(NULL) && !*PQoidStatus(NULL) && PQfnumber(NULL, "a") == -1);
    CHECK(!PQntuples(NULL) && !PQnfields(NULL) && !PQbinaryTuples(NULL) && !PQnparams(NULL));
    CHECK(!PQfname(NULL, 0) && !PQftable(NULL, 0) && !PQftablecol(NULL, 0) && !PQfformat(NULL, 0));
    CHECK(!PQftype(NULL, 0) && !PQfsize(NULL, 0) && !PQfmod(NULL, 0) && !PQparamtype(NULL, 0));
    CHECK(!PQgetvalue(NULL, 0, 0) && !PQgetlength(NULL, 0, 0) && PQgetisnull(NULL, 0, 0) == 1);
    CHECK(!PQcopyResult(NULL, 0) && !PQsetResultAttrs(NULL, 0, NULL) && !PQresultAlloc(NULL, 1));
    CHECK(!PQsetvalue(NULL, 0, 0, "", 0) && !PQresultMemorySize(NULL));
    char *text = PQresultVerboseErrorMessage(NULL, PQERRORS_VERBOSE, PQSHOW_CONTEXT_ALWAYS);
    CHECK_STR(text, "PGresult is not an error result\n");
    PQfreemem(text);
    PQclear(NULL);
}

static void status_names(void)
{
    for (int status = 0; status <= PGRES_TUPLES_CHUNK; status++) {
        CHECK_STR(PQresStatus((ExecStatusType) status), pgresStatus[status]);
        SHOW_STR(pgresStatus[status]);
    }
    CHECK_STR(PQresStatus((ExecStatusType) 13), "invalid ExecStatusType code");
    CHECK_STR(PQresStatus((ExecStatusType) -1), "invalid ExecStatusType code");
}

static void tags(void)
{
    static const char *const commands[][2] = {
        {"CREATE TEMP TABLE t AS SELECT 1 AS n", "1"},
        {"INSERT INTO t VALUES (2), (3)", "2"},
        {"UPDATE t SET n = n", "3"},
        {"MERGE INTO t USING (SELECT) s ON n = 1 WHEN MATCHED THEN DELETE", "1"},
        {"BEGIN; DECLARE c CURSOR FOR TABLE t", ""},
        {"MOVE 1 IN c", "1"},
        {"FETCH ALL c", "1"},
        {"DELETE FROM t WHERE false", "0"},
    };
    PGconn *conn = connect_to_server();
    for (size_t i = 0; i < LENGTH(commands); i++) {
        PGresult *result = PQexec(conn, commands[i][0]);
        CHECK_STR(PQcmdTuples(result), commands[i][1]);
        CHECK_STR(PQoidStatus(result), i == 1 ? "0" : "");
        CHECK_INT(PQoidValue(result), InvalidOid);
        SHOW_STR(PQcmdStatus(result));
        PQclear(result);
    }
    PQfinish(conn);
}

/* Shows how each tag that the server sends is read, until it sends an empty one. */
static void odd_tags(void)
{
    PGconn *conn = connect_to_server();
    for (bool more = true; more;) {
        PGresult *result = CHECK_STATUS(PQexec(conn, "next"), PGRES_COMMAND_OK);
        SHOW_STR(PQcmdStatus(result));
        SHOW_STR(PQcmdTuples(result));
        SHOW_STR(PQoidStatus(result));
        SHOW_INT(PQoidValue(result));
        more = *PQcmdStatus(result);
        PQclear(result);
    }
    PQfinish(conn);
}

static void empty_results(void)
{
    PGconn *conn = connect_to_server();
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR));
    for (int status = -1; status <= 14; status++) {
        PGresult *result = PQmakeEmptyPGresult(conn, (ExecStatusType) status);
        CHECK_INT((int) PQresultStatus(result), status);
        CHECK(!PQresultErrorField(result, PG_DIAG_SQLSTATE) && !PQgetvalue(result, 0, 0));
        SHOW_STR(PQresultErrorMessage(result));
        PQclear(result);
    }
    PGresult *bare = PQmakeEmptyPGresult(NULL, PGRES_FATAL_ERROR);
    char *text = PQresultVerboseErrorMessage(bare, PQERRORS_DEFAULT, PQSHOW_CONTEXT_NEVER);
    CHECK_STR(text, "no error message available\n");
    free(text);
    CHECK(!PQgetvalue(bare, 0, 0));
    PQclear(bare);
    PQfinish(conn);
}

static void build_and_copy(void)
{
    char name[] = "first";
    PGresAttDesc described[] = {{name, 1, 2, 1, 4, 5, 6}, {NULL, 0, 0, 2, 25, -1, -1}};
    PGconn *conn = connect_to_server();
    PGresult *result = PQmakeEmptyPGresult(conn, PGRES_COMMAND_OK);
    CHECK(PQsetResultAttrs(result, 0, described) && PQsetResultAttrs(result, 2, NULL));
    CHECK(PQsetResultAttrs(result, 2, described) && !PQsetResultAttrs(result, 2, described));
    name[0] = 'X';
    CHECK(!strcmp(PQfname(result, 0), "first") && !*PQfname(result, 1) && PQbinaryTuples(result));

    CHECK(PQsetvalue(result, 0, 1, "a\0b", 3) && PQgetisnull(result, 0, 0));
    char *earlier = PQgetvalue(result, 0, 1);
    CHECK(PQsetvalue(result, 0, 1, earlier, 1) && PQsetvalue(result, 1, 0, "x", -1));
    CHECK(PQsetvalue(result, 2, 0, NULL, 3) && PQsetvalue(result, 3, 0, "x", -2));
    CHECK(PQgetisnull(result, 2, 0) && !PQgetisnull(result, 3, 0));
    for (int flags = 0; flags < 16; flags++) {
        PGresult *copy = CHECK_STATUS(PQcopyResult(result, flags), PGRES_TUPLES_OK);
        CHECK_INT(PQntuples(copy), flags & PG_COPYRES_TUPLES ? 4 : 0);
        CHECK(!PQfname(copy, 9));
        print_and_clear(copy);
    }

    size_t size = PQresultMemorySize(result);
    for (int row = 4; row < 20000; row++)
        CHECK(PQsetvalue(result, row, 0, (char *) &row, sizeof row));
    for (int row = 4; row < 20000; row++)
        CHECK_INT(*(int *) PQgetvalue(result, row, 0), row);
    CHECK(!memcmp(earlier, "a\0b", 4));
    CHECK(PQresultMemorySize(result) > size + 20000 * sizeof(int));

    size = PQresultMemorySize(result);
    char *room = PQresultAlloc(result, 5000000);
    CHECK(room && (uintptr_t) room % 8 == 0 && PQresultMemorySize(result) >= size + 5000000);
    memset(room, 1, 5000000);
    CHECK(PQresultAlloc(result, 0) && !PQresultAlloc(result, SIZE_MAX));
    PQclear(result);
    PQfinish(conn);
}

/* psycopg's C module reads results through its own copy of these. */
typedef struct {
    int len;
    char *value;
} PrivateCell;

typedef struct {
    int ntups, numAttributes;
    PGresAttDesc *attDescs;
    PrivateCell **tuples;
} PrivateStart;

static void check_private_start(const PGresult *result)
{
    const PrivateStart *start = (const PrivateStart *) result;
    CHECK(start->ntups == PQntuples(result) && start->numAttributes == PQnfields(result));
    for (int column = 0; column < PQnfields(result); column++) {
        CHECK_STR(start->attDescs[column].name, PQfname(result, column));
        CHECK_INT(start->attDescs[column].typid, PQftype(result, column));
        CHECK_INT(start->attDescs[column].format, PQfformat(result, column));
        for (int row = 0; row < PQntuples(result); row++) {
            PrivateCell cell = start->tuples[row][column];
            CHECK(cell.value == PQgetvalue(result, row, column));
            CHECK_INT(cell.len,
                      PQgetisnull(result, row, column) ? -1 : PQgetlength(result, row, column));
        }
    }
}

/* Row n has, in column c, value_length(n, c) times the letter 'a' + c, or NULL for -1. */
static const char sized_values[] =
    "SELECT repeat('a', nullif(n % 41 - 1, -1)), repeat('b', n % 40 / 39 * (400000 + n)),"
    "  repeat('c', n % 3), repeat('d', n % 80 / 79 * 300001) FROM generate_series(0, 399) n";

static int value_length(int n, int column)
{
    const int lengths[] = {n % 41 - 1, n % 40 / 39 * (400000 + n), n % 3, n % 80 / 79 * 300001};
    return lengths[column];
}

static int check_sized_values(const PGresult *result, int first)
{
    check_private_start(result);
    for (int row = 0; row < PQntuples(result); row++)
        for (int column = 0; column < 4; column++) {
            int length = value_length(first + row, column);
            const char *value = PQgetvalue(result, row, column), letter[] = {'a' + column, 0};
            CHECK_INT(PQgetisnull(result, row, column), length < 0);
            length = length < 0 ? 0 : length;
            CHECK_INT(PQgetlength(result, row, column), length);
            CHECK(strspn(value, letter) == (size_t) length && value[length] == 0);
            CHECK(!PQfformat(result, column) || !length || (uintptr_t) value % 8 == 0);
        }
    return first + PQntuples(result);
}

static void values_of_every_size(void)
{
    PGconn *conn = connect_to_server();
    for (int mode = 0; mode < 6; mode++) {
        CHECK(PQsendQueryParams(conn, sized_values, 0, NULL, NULL, NULL, NULL, mode % 2));
        CHECK(mode < 2 || (mode < 4 ? PQsetSingleRowMode(conn) : PQsetChunkedRowsMode(conn, 7)));
        int rows = 0;
        for (PGresult *result; (result = PQgetResult(conn)); PQclear(result))
            rows = check_sized_values(result, rows);
        CHECK_INT(rows, 400);
    }
    PQfinish(conn);
}

static void *read_and_free(void *result)
{
    CHECK_STR(PQfname(result, 0), "n");
    check_private_start(result);
    PQclear(result);
    return NULL;
}

static void results_outlive_their_connection_in_other_threads(void)
{
    PGresult *rows[8];
    pthread_t threads[LENGTH(rows)];
    PGconn *conn = connect_to_server();
    CHECK(PQsendQuery(conn, "SELECT generate_series(1, 8) n") && PQsetSingleRowMode(conn));
    for (size_t i = 0; i < LENGTH(rows); i++)
        rows[i] = NEXT(conn, PGRES_SINGLE_TUPLE);
    PQfinish(conn);
    for (size_t i = 0; i < LENGTH(rows); i++)
        CHECK(!pthread_create(&threads[i], NULL, read_and_free, rows[i]));
    for (size_t i = 0; i < LENGTH(rows); i++)
        CHECK(!pthread_join(threads[i], NULL));
}

SCENARIOS(SCENARIO(columns), SCENARIO(out_of_range), SCENARIO(null_result), SCENARIO(status_names),
          SCENARIO(tags), SCENARIO(odd_tags), SCENARIO(empty_results), SCENARIO(build_and_copy),
          SCENARIO(values_of_every_size), SCENARIO(similar_names), SCENARIO(no_columns),
          SCENARIO(results_outlive_their_connection_in_other_threads))
