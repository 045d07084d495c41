/* Sending queries in each way, and what the connection says when that is done wrongly. */

#include "support/pipeline.h"

static void simple(void)
{
    PGconn *conn = connect_to_server();
    start_trace(conn);
    print_and_clear(CHECK_STATUS(PQexec(conn, ""), PGRES_EMPTY_QUERY));
    print_and_clear(CHECK_STATUS(PQexec(conn, "SELECT"), PGRES_TUPLES_OK));
    PGresult *last = CHECK_STATUS(PQexec(conn, "SELECT 1; SELECT 2, NULL, ''"), PGRES_TUPLES_OK);
    CHECK_STR(PQgetvalue(last, 0, 0), "2");
    print_and_clear(last);
    print_and_clear(CHECK_STATUS(PQexec(conn, "SELECT 1; SELECT nope"), PGRES_FATAL_ERROR));
    CHECK_CONTAINS(PQerrorMessage(conn), "LINE 1: SELECT 1; SELECT nope\n");

    CHECK_INT(PQsendQuery(conn, "SELECT 3; SELECT 4"), 1);
    CHECK_INT(PQsendQuery(conn, "SELECT 5"), 0);
    CHECK_STR(PQerrorMessage(conn), "another command is already in progress\n");
    /* A synchronous call drops what was not collected. */
    print_and_clear(CHECK_STATUS(PQexec(conn, "SELECT 6"), PGRES_TUPLES_OK));
    PQuntrace(conn);
    EXEC(conn, "SELECT 'not traced'");
    PQfinish(conn);
}

static void parameters(void)
{
    PGconn *conn = connect_to_server();
    start_trace(conn);
    const Oid types[] = {23, 17, 25, 0};
    const char *values[] = {"\0\0\1\2", "a\0b", NULL, "text"};
    const int lengths[] = {4, 3, 99, -5}, formats[] = {1, 1, 1, 0};
    const char *sql = "SELECT $1, $2, $3, $4::text";
    for (int format = 0; format <= 1; format++) {
        PGresult *result = PQexecParams(conn, sql, 4, types, values, lengths, formats, format);
        CHECK_INT(PQgetlength(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 1), format ? 3 : 8);
        CHECK_INT(PQgetisnull(result, 0, 2), 1);
        CHECK_INT(PQbinaryTuples(result), format);
        print_and_clear(result);
    }
    PGresult *nulls = PQexecParams(conn, sql, 4, types, NULL, NULL, NULL, 0);
    CHECK_INT(PQgetisnull(CHECK_STATUS(nulls, PGRES_TUPLES_OK), 0, 3), 1);
    print_and_clear(nulls);
    print_and_clear(
        CHECK_STATUS(PQexecParams(conn, sql, 0, NULL, NULL, NULL, NULL, 7), PGRES_FATAL_ERROR));
    PQfinish(conn);
}

static void most_parameters(void)
{
    static const char *values[PQ_QUERY_PARAM_MAX_LIMIT + 1];
    static Oid types[LENGTH(values)];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = i == PQ_QUERY_PARAM_MAX_LIMIT - 1 ? "last" : "", types[i] = 25;
    PGconn *conn = connect_to_server();
    PQclear(CHECK_STATUS(PQprepare(conn, "", "SELECT $65535", 65535, types), PGRES_COMMAND_OK));
    PGresult *result = CHECK_STATUS(PQdescribePrepared(conn, NULL), PGRES_COMMAND_OK);
    CHECK_INT(PQnparams(result), 65535);
    PQclear(result);
    result = CHECK_STATUS(PQexecPrepared(conn, "", 65535, values, NULL, NULL, 0), PGRES_TUPLES_OK);
    CHECK_STR(PQgetvalue(result, 0, 0), "last");
    PQclear(result);
    CHECK(PQexecPrepared(conn, "", 65536, values, NULL, NULL, 0) == NULL);
    CHECK_STR(PQerrorMessage(conn), "number of parameters must be between 0 and 65535\n");
    PQfinish(conn);
}

static void statements_and_portals(void)
{
    PGconn *conn = connect_to_server();
    start_trace(conn);
    const char *seven[] = {"7"};
    print_and_clear(
        CHECK_STATUS(PQprepare(conn, "s", "SELECT $1::int2 AS n", 0, NULL), PGRES_COMMAND_OK));
    PGresult *description = CHECK_STATUS(PQdescribePrepared(conn, "s"), PGRES_COMMAND_OK);
    CHECK_INT(PQnparams(description), 1);
    CHECK_INT(PQparamtype(description, 0), 21);
    CHECK_INT(PQparamtype(description, 1), InvalidOid);
    CHECK_INT(PQparamtype(description, -1), InvalidOid);
    print_and_clear(description);
    print_and_clear(
        CHECK_STATUS(PQexecPrepared(conn, "s", 1, seven, NULL, NULL, 0), PGRES_TUPLES_OK));
    print_and_clear(CHECK_STATUS(PQclosePrepared(conn, "s"), PGRES_COMMAND_OK));
    print_and_clear(CHECK_STATUS(PQdescribePrepared(conn, "s"), PGRES_FATAL_ERROR));

    EXEC(conn, "BEGIN; DECLARE c CURSOR FOR SELECT 1 AS one");
    description = CHECK_STATUS(PQdescribePortal(conn, "c"), PGRES_COMMAND_OK);
    CHECK_STR(PQfname(description, 0), "one");
    print_and_clear(description);
    print_and_clear(CHECK_STATUS(PQclosePortal(conn, "c"), PGRES_COMMAND_OK));
    print_and_clear(CHECK_STATUS(PQclosePortal(conn, NULL), PGRES_COMMAND_OK));
    print_and_clear(CHECK_STATUS(PQdescribePortal(conn, "c"), PGRES_FATAL_ERROR));
    PQfinish(conn);
}

static void bad_arguments(void)
{
    PGconn *conn = connect_to_server();
    const char *values[] = {"x"};
    const int binary[] = {1};
    CHECK(PQexec(conn, NULL) == NULL);
    CHECK_STR(PQerrorMessage(conn), "command string is a null pointer\n");
    CHECK_INT(PQsendQueryParams(conn, NULL, -1, NULL, NULL, NULL, NULL, 0), 0);
    SHOW_STR(PQerrorMessage(conn));
    CHECK_INT(PQsendQueryParams(conn, "", -1, NULL, NULL, NULL, NULL, 0), 0);
    SHOW_STR(PQerrorMessage(conn));
    CHECK(PQprepare(conn, NULL, NULL, 0, NULL) == NULL);
    CHECK_STR(PQerrorMessage(conn), "statement name is a null pointer\n");
    CHECK_INT(PQsendPrepare(conn, "", NULL, -1, NULL), 0);
    SHOW_STR(PQerrorMessage(conn));
    CHECK_INT(PQsendQueryPrepared(conn, NULL, -1, NULL, NULL, NULL, 0), 0);
    SHOW_STR(PQerrorMessage(conn));
    CHECK(PQexecPrepared(conn, "", 1, values, NULL, binary, 0) == NULL);
    CHECK_STR(PQerrorMessage(conn), "length must be given for binary parameter\n");
    EXEC(conn, "SELECT 1");
    CHECK_STR(PQerrorMessage(conn), "");
    PQfinish(conn);
}

/* Where stock crashes, or leaves half a command in its buffer. */
static void worse_arguments(void)
{
    PGconn *conn = connect_to_server();
    const char *values[] = {"x"};
    const int binary[] = {1}, negative[] = {-2};
    CHECK(PQexecParams(conn, "SELECT $1", 1, NULL, values, negative, binary, 0) == NULL);
    CHECK_STR(PQerrorMessage(conn), "length of parameter 1 is not valid\n");
    CHECK(PQexecParams(conn, "not sql", 1, NULL, values, NULL, binary, 0) == NULL);
    EXEC(conn, "CREATE TEMP TABLE t (v text)");

    PQclear(CHECK_STATUS(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN));
    CHECK_INT(PQputCopyData(conn, NULL, 5), -1);
    CHECK_CONTAINS(PQerrorMessage(conn), "data is a null pointer\n");
    CHECK_INT(PQputline(conn, NULL), EOF);
    PQclear(CHECK_STATUS(PQexec(conn, "COPY (SELECT 1) TO STDOUT"), PGRES_COPY_OUT));
    CHECK_INT(PQgetCopyData(conn, NULL, 0), -2);
    PGresult *again = NEXT(conn, PGRES_COPY_OUT);
    CHECK_INT(PQfnumber(again, "v"), -1);
    PQclear(again);

    EXEC(conn, "SELECT 1");
    CHECK_INT(lo_read(conn, 0, NULL, 1), -1);
    CHECK_INT(lo_write(conn, 0, NULL, 1), -1);
    CHECK_INT(lo_import(conn, NULL), InvalidOid);
    CHECK_INT(lo_export(conn, 1, NULL), -1);
    CHECK(PQfn(conn, 89, NULL, NULL, 0, NULL, 1) == NULL);
    CHECK_STR(PQerrorMessage(conn), "data is a null pointer\n");
    PQfinish(conn);
}

/* The LINE display needs the query after the caller has reused its buffer. */
static void query_text_outlives_the_call(void)
{
    PGconn *conn = connect_to_server();
    char sql[80] = "SELECT first_mistake";
    CHECK(PQsendQuery(conn, sql));
    memset(sql, 'x', sizeof sql - 1);
    EXPECT_ONLY(conn, PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQerrorMessage(conn), "LINE 1: SELECT first_mistake\n");

    strcpy(sql, "COPY (SELECT WHERE false) TO STDOUT; SELECT second_mistake");
    PQclear(CHECK_STATUS(PQexec(conn, sql), PGRES_COPY_OUT));
    memset(sql, 'x', sizeof sql - 1);
    char *row;
    CHECK_INT(PQgetCopyData(conn, &row, 0), -1);
    EXPECT(conn, PGRES_COMMAND_OK);
    EXPECT_ONLY(conn, PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQerrorMessage(conn), "SELECT second_mistake\n");
    PQfinish(conn);
}

static void chunks(void)
{
    PGconn *conn = connect_to_server();
    CHECK_INT(PQsetChunkedRowsMode(conn, 2), 0);
    CHECK(PQsendQuery(conn, "SELECT generate_series(1, 5); SELECT 1 / (3 - generate_series(1, 5))"));
    CHECK_INT(PQsetChunkedRowsMode(conn, 0), 0);
    CHECK_INT(PQsetChunkedRowsMode(conn, 3), 1);
    EXPECT(conn, PGRES_TUPLES_CHUNK);
    CHECK_INT(PQsetSingleRowMode(conn), 0);
    EXPECT(conn, PGRES_TUPLES_CHUNK);
    EXPECT(conn, PGRES_TUPLES_OK);
    /* The two rows before the error do not fill a chunk, and are dropped. */
    EXPECT_ONLY(conn, PGRES_FATAL_ERROR);
    PQfinish(conn);
}

static void settings(void)
{
    PGconn *conn = connect_to_server();
    CHECK_INT(PQsetClientEncoding(conn, "LATIN1"), 0);
    CHECK_STR(pg_encoding_to_char(PQclientEncoding(conn)), "LATIN1");
    CHECK_INT(PQsetClientEncoding(conn, "auto"), 0);
    CHECK_STR(pg_encoding_to_char(PQclientEncoding(conn)), "SQL_ASCII");
    CHECK_INT(PQsetClientEncoding(conn, "klingon"), -1);
    CHECK_INT(PQsetClientEncoding(conn, NULL), -1);
    char name[120] = {0};
    for (size_t length = 98; length < 104; length++) {
        EXEC(conn, "SELECT");
        CHECK_INT(PQsetClientEncoding(conn, memset(name, 'x', length)), -1);
        SHOW_INT(strlen(PQerrorMessage(conn)));
    }

    CHECK_INT(PQsetErrorVerbosity(conn, (PGVerbosity) 77), PQERRORS_DEFAULT);
    CHECK_INT(PQsetErrorContextVisibility(conn, (PGContextVisibility) -3), PQSHOW_CONTEXT_ERRORS);
    print_and_clear(PQexec(conn, "DO 'BEGIN RAISE division_by_zero USING hint = 1; END'"));
    CHECK_INT(PQsetErrorVerbosity(conn, PQERRORS_TERSE), 77);
    CHECK_INT(PQsetErrorContextVisibility(conn, PQSHOW_CONTEXT_NEVER), (PGContextVisibility) -3);
    CHECK(PQlibVersion() >= 180000);
    CHECK_INT(PQisthreadsafe(), 1);
    PQfinish(conn);
}

static void socket_poll(void)
{
    PGconn *conn = connect_to_server();
    int socket = PQsocket(conn);
    CHECK_INT(PQsocketPoll(socket, 0, 0, -1), 0);
    CHECK_INT(PQsocketPoll(socket, 1, 0, 0), 0);
    CHECK_INT(PQsocketPoll(socket, 1, 1, -1), 1);
    pg_usec_time_t start = PQgetCurrentTimeUSec();
    CHECK_INT(PQsocketPoll(socket, 1, 0, start + 30000), 0);
    CHECK(PQgetCurrentTimeUSec() - start >= 20000);
    CHECK_INT(PQsocketPoll(socket, 1, 0, start), 0);

    CHECK_INT(PQisnonblocking(conn), 0);
    CHECK_INT(PQsetnonblocking(conn, 5), 0);
    CHECK_INT(PQisnonblocking(conn), 1);
    CHECK(PQsendQuery(conn, "SELECT 1"));
    CHECK_INT(PQflush(conn), 0);
    CHECK_INT(PQsocketPoll(socket, 1, 0, -1), 1);
    /* The reply has arrived, but only reading it makes it count. */
    CHECK_INT(PQisBusy(conn), 1);
    while (PQisBusy(conn))
        CHECK(PQsocketPoll(socket, 1, 0, -1) == 1 && PQconsumeInput(conn));
    EXPECT_VALUE(conn, "1");
    PQfinish(conn);
}

static void null_connection(void)
{
    char line[8], *row = line;
    int length = 5;
    CHECK(!PQexec(NULL, "") && !PQexecParams(NULL, "", 0, NULL, NULL, NULL, NULL, 0));
    CHECK(!PQprepare(NULL, "", "", 0, NULL) && !PQexecPrepared(NULL, "", 0, NULL, NULL, NULL, 0));
    CHECK(!PQdescribePrepared(NULL, "") && !PQdescribePortal(NULL, ""));
    CHECK(!PQclosePrepared(NULL, "") && !PQclosePortal(NULL, ""));
    CHECK(!PQsendQuery(NULL, "") && !PQsendQueryParams(NULL, "", 0, NULL, NULL, NULL, NULL, 0));
    CHECK(!PQsendPrepare(NULL, "", "", 0, NULL));
    CHECK(!PQsendQueryPrepared(NULL, "", 0, NULL, NULL, NULL, 0));
    CHECK(!PQsendDescribePrepared(NULL, "") && !PQsendDescribePortal(NULL, ""));
    CHECK(!PQsendClosePrepared(NULL, "") && !PQsendClosePortal(NULL, ""));
    CHECK(!PQgetResult(NULL) && !PQisBusy(NULL) && !PQconsumeInput(NULL) && !PQnotifies(NULL));
    CHECK(!PQsetSingleRowMode(NULL) && !PQsetChunkedRowsMode(NULL, 1));
    CHECK(!PQenterPipelineMode(NULL) && !PQexitPipelineMode(NULL) && !PQsendFlushRequest(NULL));
    CHECK(!PQpipelineSync(NULL) && !PQsendPipelineSync(NULL));
    CHECK_INT(PQpipelineStatus(NULL), PQ_PIPELINE_OFF);
    CHECK(PQflush(NULL) == -1 && PQsetnonblocking(NULL, 1) == -1 && !PQisnonblocking(NULL));
    CHECK(PQputCopyData(NULL, "x", 1) == -1 && PQputCopyEnd(NULL, NULL) == -1);
    CHECK(PQgetCopyData(NULL, &row, 0) == -2 && row == NULL);
    CHECK(PQgetline(NULL, line, 8) == EOF && !line[0] && PQgetlineAsync(NULL, line, 8) == -1);
    CHECK(PQputline(NULL, "x") == EOF && PQputnbytes(NULL, "x", 1) == EOF && !PQendcopy(NULL));
    CHECK(!PQfn(NULL, 1, NULL, &length, 0, NULL, 0) && length == 0);
    CHECK(PQclientEncoding(NULL) == -1 && PQsetClientEncoding(NULL, "UTF8") == -1);
    CHECK_INT(PQsetErrorVerbosity(NULL, PQERRORS_TERSE), PQERRORS_DEFAULT);
    CHECK_INT(PQsetErrorContextVisibility(NULL, PQSHOW_CONTEXT_NEVER), PQSHOW_CONTEXT_ERRORS);
    CHECK(!PQsetNoticeReceiver(NULL, NULL, NULL) && !PQsetNoticeProcessor(NULL, NULL, NULL));
    PQtrace(NULL, stdout);
    PQsetTraceFlags(NULL, 0);
    PQuntrace(NULL);
}

static void lost_connection(void)
{
    PGconn *conn = connect_to_server();
    print_and_clear(CHECK_STATUS(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"),
                                 PGRES_FATAL_ERROR));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    CHECK_CONTAINS(PQerrorMessage(conn), "server closed the connection unexpectedly");
    SHOW_STR(PQerrorMessage(conn));
    EXPECT_NULL(conn);
    CHECK(PQexec(conn, "SELECT") == NULL);
    CHECK_STR(PQerrorMessage(conn), "no connection to the server\n");
    CHECK(!PQconsumeInput(conn) && !PQisBusy(conn) && !PQsendFlushRequest(conn));
    CHECK(PQflush(conn) == -1 && PQsetnonblocking(conn, 1) == -1 && PQclientEncoding(conn) == -1);
    SHOW_STR(PQerrorMessage(conn));
    CHECK(PQenterPipelineMode(conn) && PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_FATAL_ERROR);
    PQfinish(conn);
}

/* Programs do all of this with the strings that they are lent, and stock lets them. */
static void lent_strings_are_kept_and_trimmed(void)
{
    PGconn *conn = connect_to_server();
    char *kept = PQerrorMessage(conn);
    kept[strcspn(kept, "\n")] = '\0';
    PQclear(PQexec(conn, "SELECT 1 / 0"));
    CHECK_STR(kept, "ERROR:  division by zero\n");
    PQclear(PQexec(conn, "SELECT a_column_that_makes_for_a_longer_message"));
    CHECK(PQerrorMessage(conn) == kept);

    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT NULL"), PGRES_TUPLES_OK);
    char *value = PQgetvalue(result, 0, 0);
    value[strcspn(value, " ")] = '\0';
    CHECK_STR(kept, "");
    print_and_clear(result);
    PQfinish(conn);
}

/* The call clears the message before it reads its arguments. */
static void error_message_as_an_argument(void)
{
    PGconn *conn = connect_to_server();
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR));
    const char *message = PQerrorMessage(conn);
    CHECK(PQsendQueryParams(conn, "SELECT $1::text", 1, NULL, &message, NULL, NULL, 0));
    EXPECT_VALUE(conn, "");

    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR));
    print_and_clear(CHECK_STATUS(PQexec(conn, PQerrorMessage(conn)), PGRES_EMPTY_QUERY));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(simple), SCENARIO(parameters), SCENARIO(most_parameters),
          SCENARIO(statements_and_portals), SCENARIO(bad_arguments), SCENARIO(worse_arguments),
          SCENARIO(query_text_outlives_the_call), SCENARIO(chunks), SCENARIO(settings),
          SCENARIO(socket_poll), SCENARIO(null_connection), SCENARIO(lost_connection),
          SCENARIO(lent_strings_are_kept_and_trimmed), SCENARIO(error_message_as_an_argument))
