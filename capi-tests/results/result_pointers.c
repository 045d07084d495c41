/*
 * The strings that a result or an open connection lends last as long as stock's, and are no more
 * shared. Run with a malloc that overwrites what is freed.
 */

#include "support/pipeline.h"

#define QUERY "SELECT NULL AS first, '' AS second, 'value' AS third FROM generate_series(1, 2)"
#define FAILURE "DO $$BEGIN RAISE 'two words' USING DETAIL = 'the detail', HINT = 'a hint'; END$$"

enum { MOST_RESULTS = 20 };

static void scribble(char *text)
{
    memset(text, '?', strlen(text));
}

static void check_untouched(PGresult *result)
{
    CHECK_STR(PQfname(result, 0), "first");
    CHECK_INT(PQfnumber(result, "third"), 2);
    CHECK(!strchr(PQcmdStatus(result), '?'));
    for (int row = 0; row < PQntuples(result); row++) {
        CHECK_INT(*PQgetvalue(result, row, 0), '\0');
        CHECK_INT(*PQgetvalue(result, row, 1), '\0');
        CHECK_STR(PQgetvalue(result, row, 2), "value");
    }
}

/* The same columns from every source: a query, each row mode, a description and a copy. */
static int gather_results(PGconn *conn, PGresult **results)
{
    int count = 0;

    for (int mode = 0; mode < 4; mode++) {
        SEND(conn, QUERY);
        CHECK(mode < 2 || (mode == 2 ? PQsetSingleRowMode(conn) : PQsetChunkedRowsMode(conn, 1)));
        while ((results[count] = PQgetResult(conn)))
            count++;
    }
    results[count++] = PQdescribePrepared(conn, "");
    results[count++] = PQcopyResult(results[0], PG_COPYRES_TUPLES);
    results[count] = PQcopyResult(results[0], PG_COPYRES_TUPLES);
    CHECK(PQsetvalue(results[count], 0, 0, NULL, -1) && PQsetvalue(results[count], 0, 1, "", 0));
    return count + 1;
}

static void writing_to_a_result_changes_no_other(void)
{
    PGconn *conn = connect_to_server();
    PGresult *results[MOST_RESULTS];
    int count = gather_results(conn, results);
    bool is_names = !strcmp(argument(0), "names");

    for (int i = 0; i < count; i++) {
        check_untouched(results[i]);
        scribble(PQcmdStatus(results[i]));
        for (int column = 0; column < 3; column++)
            if (is_names)
                scribble(PQfname(results[i], column));
            else if (PQntuples(results[i]) > 0)
                *PQgetvalue(results[i], 0, column) = '?';
    }
    for (int i = 0; i < count; i++)
        PQclear(results[i]);
    results[0] = PQexec(conn, QUERY);
    check_untouched(results[0]);
    PQclear(results[0]);
    PQfinish(conn);
}

static void a_result_outlives_its_source_and_its_connection(void)
{
    PGconn *conn = connect_to_server();
    PGresult *results[MOST_RESULTS], *error = PQexec(conn, FAILURE);
    const char *message = PQresultErrorMessage(error);
    const char *hint = PQresultErrorField(error, PG_DIAG_MESSAGE_HINT);
    int count = gather_results(conn, results);

    PQfinish(conn);
    for (int i = 0; i < count; i++) {
        check_untouched(results[i]);
        PQclear(results[i]);
    }
    PQfreemem(PQresultVerboseErrorMessage(error, PQERRORS_VERBOSE, PQSHOW_CONTEXT_ALWAYS));
    SHOW_STR(message);
    SHOW_STR(hint);
    PQclear(error);
}

static void strings_stay_while_a_result_grows(void)
{
    PGconn *conn = connect_to_server();
    /* It is large enough to end on pages of its own. */
    PGresult *result = PQexec(conn, "SELECT repeat('x', 999), NULL FROM generate_series(1, 3000)");
    const char *name = PQfname(result, 0), *tag = PQcmdStatus(result), *rows = PQcmdTuples(result);
    const char *last = PQgetvalue(result, 2999, 0), *null = PQgetvalue(result, 0, 1);

    for (int row = 2999; row < 20000; row++)
        CHECK(PQsetvalue(result, row, 0, (char *) last, 999) && PQresultAlloc(result, 100));
    CHECK_STR(PQgetvalue(result, 19999, 0), last);
    printf("%s, %s, %s, %zu, %zu\n", name, tag, rows, strlen(last), strlen(null));
    PQclear(result);
    PQfinish(conn);
}

/* Programs cut these strings at a blank or a newline, in place. */
static void cutting_a_string_spoils_no_other(void)
{
    PGconn *conn = connect_to_server();
    PGresult *result = PQexec(conn, "SELECT 1 AS \"two words\", 2 AS next");

    *strchr(PQfname(result, 0), ' ') = '\0';
    SHOW_INT(PQfnumber(result, "two"));
    SHOW_INT(PQfnumber(result, "next"));
    *PQcmdTuples(result) = '7';
    print_and_clear(PQcopyResult(result, PG_COPYRES_TUPLES));
    print_and_clear(result);

    result = PQexec(conn, FAILURE);
    *strchr(PQerrorMessage(conn), '\n') = '\0';
    SHOW_STR(PQresultErrorMessage(result));
    *strchr(PQresultErrorMessage(result), ' ') = '\0';
    SHOW_STR(PQerrorMessage(conn));
    SHOW_STR(PQresultErrorMessage(result));
    *strchr(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), ' ') = '\0';
    PQresultErrorField(result, PG_DIAG_SQLSTATE)[2] = '\0';
    *strrchr(PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL), 'l') = '\0';
    for (const char *code = "SVCMDHWR"; *code; code++)
        SHOW_STR(PQresultErrorField(result, *code));
    char *again = PQresultVerboseErrorMessage(result, PQERRORS_DEFAULT, PQSHOW_CONTEXT_ALWAYS);
    SHOW_STR(again);
    PQfreemem(again);
    PQclear(result);
    print_and_clear(PQexec(conn, FAILURE));
    PQfinish(conn);
}

static void strings_of_a_connection_outlast_its_commands(void)
{
    PGconn *conn = connect_to_server(), *other = connect_to_server();
    const char *version = PQparameterStatus(conn, "server_version"), *error = PQerrorMessage(conn);
    char *copy = strdup(version);

    CHECK(version != PQparameterStatus(other, "server_version"));
    EXEC(conn, "CREATE TEMP TABLE t (n int)");
    PGresult *insert = PQexec(conn, "INSERT INTO t VALUES (1)");
    const char *oid = PQoidStatus(insert);
    PQclear(insert);
    for (int i = 0; i < 20; i++)
        EXEC(conn, i % 2 ? "SET application_name = 'a'" : "RESET ALL; SET DateStyle = German");
    PQclear(PQexec(conn, FAILURE));
    SHOW_STR(error);
    /* A long message moves the buffer, which then stays where it is. */
    PQclear(PQexec(conn, "DO $$BEGIN RAISE '%', repeat('x', 1000000); END$$"));
    error = PQerrorMessage(conn);
    EXEC(conn, "SELECT repeat('x', 1000000)");
    SHOW_STR(error);
    CHECK_STR(version, copy);
    CHECK_STR(oid, "0");
    free(copy);
    PQfinish(other);
    PQfinish(conn);
}

static void free_query(void *query, const char *message)
{
    (void) message;
    free(*(char **) query);
    *(char **) query = NULL;
}

/* The long name raises a notice. The error that follows quotes the query. */
static void a_notice_callback_frees_the_query(void)
{
    PGconn *conn = connect_to_server();
    char *query;

    PQsetNoticeProcessor(conn, free_query, &query);
    for (int call = 0; call < 3; call++) {
        CHECK(asprintf(&query, "SELECT nonsense AS a%070d", 0) > 0);
        PGresult *result = call == 0 ? PQexec(conn, query)
                         : call == 1 ? PQexecParams(conn, query, 0, NULL, NULL, NULL, NULL, 0)
                                     : PQprepare(conn, "", query, 0, NULL);
        CHECK(!query);
        CHECK_CONTAINS(PQresultErrorMessage(result), "LINE 1: SELECT nonsense");
        print_and_clear(result);
    }
    PQfinish(conn);
}

static size_t size_of_a_copy(PGconn *conn, const char *sql)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_TUPLES_OK);
    PGresult *copy = PQcopyResult(result, PG_COPYRES_TUPLES);
    size_t size = PQresultMemorySize(copy);

    CHECK_INT(PQgetisnull(copy, 0, 0), PQgetisnull(result, 0, 0));
    CHECK_STR(PQgetvalue(copy, 0, 0), "");
    PQclear(copy);
    PQclear(result);
    return size;
}

static void copied_empty_values_take_no_room(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(size_of_a_copy(conn, "SELECT '' FROM generate_series(1, 3000)"),
              size_of_a_copy(conn, "SELECT NULL FROM generate_series(1, 3000)"));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(writing_to_a_result_changes_no_other),
          SCENARIO(a_result_outlives_its_source_and_its_connection),
          SCENARIO(strings_stay_while_a_result_grows), SCENARIO(cutting_a_string_spoils_no_other),
          SCENARIO(strings_of_a_connection_outlast_its_commands),
          SCENARIO(a_notice_callback_frees_the_query), SCENARIO(copied_empty_values_take_no_room))
