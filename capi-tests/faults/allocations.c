/*
 * Refuses each allocation of an operation in turn: that one alone, and then all from there on.
 * The operation gives the right answer or an error, and leaks nothing. Link with intercept/heap.c.
 *
 * The arguments are the operation and the size of the smallest request to refuse.
 */

#include "support/intercept/heap.h"
#include "support/test.h"

#include <libpq-events.h>
#include <libpq/libpq-fs.h>

enum { LARGE = 300000 };

/* Gives up on an operation whose step has failed for want of memory. */
#define TRY(step) \
    do { \
        if (!(step)) \
            return false; \
    } while (0)

/* Says whether it succeeded. */
typedef bool Operation(PGconn *conn);

static char large[LARGE + 1];
/* Set for what the server says only once, or is waited for: losing that costs the connection. */
static bool may_disconnect;
/* TLS cannot go on from a record that was lost, and OpenSSL does not always say why. */
static bool is_encrypted;
static int notices;

static void count_notice(void *unused, const char *message)
{
    (void) unused;
    notices += strstr(message, "noise") != NULL;
}

static int accept_event(PGEventId id, void *event, void *unused)
{
    (void) id, (void) event, (void) unused;
    return 1;
}

static void check_complaint(const char *message)
{
    if (!was_refused() || !(strcasestr(message, "memory") || (is_encrypted && *message)))
        FAIL("an error that is not about memory: %s", message);
}

/* Whether the result has this status. Otherwise it is cleared, and must be about memory. */
static bool is(PGconn *conn, PGresult *result, ExecStatusType status)
{
    if (result && PQresultStatus(result) == status)
        return true;
    CHECK_INT(PQresultStatus(result), PGRES_FATAL_ERROR);
    check_complaint(result ? PQresultErrorMessage(result) : PQerrorMessage(conn));
    PQclear(result);
    return false;
}

static bool gives(PGconn *conn, PGresult *result, ExecStatusType status)
{
    TRY(is(conn, result, status));
    PQclear(result);
    return true;
}

static bool gives_value(PGconn *conn, PGresult *result, int rows, const char *last)
{
    TRY(is(conn, result, PGRES_TUPLES_OK));
    CHECK_INT(PQntuples(result), rows);
    CHECK_STR(PQgetvalue(result, rows - 1, 0), last);
    PQclear(result);
    return true;
}

static bool went(PGconn *conn, bool has_succeeded)
{
    if (!has_succeeded)
        check_complaint(PQerrorMessage(conn));
    return has_succeeded;
}

static bool is_text(char *text, const char *expected)
{
    TRY(text);
    CHECK_CONTAINS(text, expected);
    PQfreemem(text);
    return true;
}

static void check_still_works(PGconn *conn)
{
    if (PQpipelineStatus(conn) != PQ_PIPELINE_OFF) {
        CHECK(PQpipelineSync(conn));
        for (int results = 0; !PQexitPipelineMode(conn); results++) {
            CHECK(results < 100);
            PQclear(PQgetResult(conn));
        }
    }
    PGresult *result = PQexec(conn, "ROLLBACK");
    bool is_lost = is_encrypted && PQresultStatus(result) == PGRES_FATAL_ERROR;

    PQclear(result);
    CHECK(is_lost || gives_value(conn, PQexec(conn, "SELECT 42"), 1, "42"));
}

/* Says whether the shortage came in time to matter. */
static bool attempt(Operation *operation, bool is_connected, Shortage shortage)
{
    PGconn *conn = is_connected ? connect_to_server() : NULL;

    is_encrypted = PQsslInUse(conn);
    PQsetNoticeProcessor(conn, count_notice, NULL);
    begin_shortage(shortage);
    bool has_succeeded = operation(conn);
    bool was_short = end_shortage();
    CHECK(has_succeeded || was_short);
    /* With no room to read into at all, the reply is lost and the connection with it. */
    bool is_excused = may_disconnect || shortage.is_lasting;
    if (conn && !(is_excused && PQstatus(conn) == CONNECTION_BAD))
        check_still_works(conn);
    PQfinish(conn);
    return was_short;
}

/* libc and OpenSSL keep some blocks for good, so a leak is what grows each time. */
static bool attempt_without_leak(Operation *operation, bool is_connected, Shortage shortage)
{
    for (int tries = 0; tries < 3; tries++) {
        long blocks = live_blocks();
        bool was_short = attempt(operation, is_connected, shortage);

        if (live_blocks() <= blocks)
            return was_short;
    }
    FAIL("refusing allocation %ld leaks", shortage.after);
}

static void starve(Operation *operation, bool is_connected, size_t smallest)
{
    memset(large, 'x', LARGE);
    /* Fills the caches, so that later attempts make the same requests. */
    attempt(operation, is_connected, (Shortage){.smallest = SIZE_MAX});
    for (int is_lasting = 0; is_lasting < 2; is_lasting++) {
        Shortage shortage = {0, is_lasting, smallest};

        while (attempt_without_leak(operation, is_connected, shortage))
            shortage.after++;
        CHECK(shortage.after > 0);
    }
}

static bool connect_and_finish(PGconn *unused)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    bool is_open = PQstatus(conn) == CONNECTION_OK;

    (void) unused;
    CHECK(is_open || *PQerrorMessage(conn));
    PQfinish(conn);
    return is_open;
}

static bool be_refused(PGconn *unused)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    bool is_explained = strstr(PQerrorMessage(conn), getenv("REASON"));

    (void) unused;
    CHECK(PQstatus(conn) == CONNECTION_BAD && *PQerrorMessage(conn));
    PQfinish(conn);
    return is_explained;
}

static bool has_options(PQconninfoOption *options)
{
    PQconninfoFree(options);
    return options;
}

/* A lack of memory must not let the unmasked message through. */
static bool masks_password(const char *conninfo)
{
    PGconn *conn = PQconnectdb(conninfo);
    bool is_masked = strstr(PQerrorMessage(conn), "is not shown");

    CHECK(!strstr(PQerrorMessage(conn), "plum"));
    CHECK(is_masked || was_refused());
    PQfinish(conn);
    return is_masked;
}

static bool read_options(PGconn *unused)
{
    char *message;

    (void) unused;
    TRY(has_options(PQconndefaults()));
    TRY(has_options(PQconninfoParse("postgres://u:p%20w@a:1,[::1]:2/d?ssl=true&options=x", NULL)));
    TRY(masks_password("postgres://u:plum%zz@a"));
    TRY(masks_password("postgres://u:p@plum@a"));
    TRY(masks_password("sslmode= password=plum"));
    TRY(masks_password("host=/absent;password=plum"));
    CHECK(!PQconninfoParse("host='a b' colour=blue", &message));
    PQfreemem(message);
    return message;
}

static bool run_queries(PGconn *conn)
{
    const char *values[] = {large};

    TRY(gives_value(conn, PQexec(conn, "SELECT generate_series(1, 3000)"), 3000, "3000"));
    TRY(gives(conn, PQprepare(conn, "", "SELECT $1::text", 0, NULL), PGRES_COMMAND_OK));
    TRY(gives(conn, PQdescribePrepared(conn, ""), PGRES_COMMAND_OK));
    return gives_value(conn, PQexecPrepared(conn, "", 1, values, NULL, NULL, 0), 1, large);
}

static bool stream_rows(PGconn *conn)
{
    TRY(went(conn, PQsendQuery(conn, "SELECT generate_series(1, 3)")));
    CHECK(PQsetChunkedRowsMode(conn, 2));
    TRY(gives(conn, PQgetResult(conn), PGRES_TUPLES_CHUNK));
    TRY(gives(conn, PQgetResult(conn), PGRES_TUPLES_CHUNK));
    return gives(conn, PQgetResult(conn), PGRES_TUPLES_OK);
}

static bool run_pipeline(PGconn *conn)
{
    const char *values[] = {large, large, large, large, large, large};

    CHECK(PQenterPipelineMode(conn));
    TRY(went(conn, PQsendQueryParams(conn, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0)));
    TRY(went(conn, PQsendQueryParams(conn, "SELECT length($1 || $2 || $3 || $4 || $5 || $6)",
                                     LENGTH(values), NULL, values, NULL, NULL, 0)));
    TRY(went(conn, PQpipelineSync(conn)));
    TRY(gives_value(conn, PQgetResult(conn), 1, "1") && !PQgetResult(conn));
    TRY(gives_value(conn, PQgetResult(conn), 1, "1800000") && !PQgetResult(conn));
    return gives(conn, PQgetResult(conn), PGRES_PIPELINE_SYNC);
}

/* Whichever result fails, no later one takes its place. */
static bool keep_pipeline_in_step(PGconn *conn)
{
    const char *values[] = {"alice", "bob"};

    CHECK(PQenterPipelineMode(conn));
    TRY(went(conn, PQsendPrepare(conn, "", "SELECT $1::text", 0, NULL)));
    TRY(went(conn, PQsendDescribePrepared(conn, "")));
    for (size_t i = 0; i < LENGTH(values); i++)
        TRY(went(conn, PQsendQueryPrepared(conn, "", 1, &values[i], NULL, NULL, 0)));
    TRY(went(conn, PQpipelineSync(conn)));

    bool is_whole = true;
    for (int command = 0; command < 4 && PQstatus(conn) == CONNECTION_OK; command++) {
        PGresult *result = PQgetResult(conn);

        is_whole &= command < 2 ? gives(conn, result, PGRES_COMMAND_OK)
                                : gives_value(conn, result, 1, values[command - 2]);
        CHECK(!PQgetResult(conn));
    }
    return PQstatus(conn) == CONNECTION_OK && gives(conn, PQgetResult(conn), PGRES_PIPELINE_SYNC) &&
           is_whole;
}

/* For the pipelined BEGIN. */
static bool repeat_queries(PGconn *conn)
{
    const char *texts[] = {"SELECT $1::int", "SELECT $1::text"}, *values[] = {"7", "x"};

    for (int i = 0; i < 9; i++) {
        if (i == 1 || i == 5)
            TRY(gives(conn, PQexec(conn, i == 1 ? "BEGIN" : "COMMIT"), PGRES_COMMAND_OK));
        TRY(gives_value(conn, PQexecParams(conn, texts[i / 3 % 2], 1, NULL, values, NULL, NULL, 0),
                        1, "7"));
    }

    PGresult *error = PQexecParams(conn, texts[0], 1, NULL, &values[1], NULL, NULL, 0);
    CHECK_INT(PQresultStatus(error), PGRES_FATAL_ERROR);
    PQclear(error);
    return gives(conn, PQexec(conn, "DISCARD ALL"), PGRES_COMMAND_OK);
}

/* The last Parse fails, since its table has gone. */
static bool prepare_and_deallocate(PGconn *conn)
{
    const char *texts[] = {"DEALLOCATE ALL; BEGIN; CREATE TEMP TABLE t AS SELECT 7", "SAVEPOINT a",
                           "RELEASE a; SAVEPOINT a; DEALLOCATE s", "DEALLOCATE s; DROP TABLE t"};

    if (PQtransactionStatus(conn) != PQTRANS_IDLE)
        TRY(gives(conn, PQexec(conn, "ROLLBACK"), PGRES_COMMAND_OK));
    for (size_t i = 0; i < LENGTH(texts); i++) {
        TRY(gives(conn, PQexec(conn, texts[i]), PGRES_COMMAND_OK));
        if (i == 1 || i == 2) {
            TRY(gives(conn, PQprepare(conn, "s", "TABLE t", 0, NULL), PGRES_COMMAND_OK));
            TRY(gives_value(conn, PQexecPrepared(conn, "s", 0, NULL, NULL, NULL, 0), 1, "7"));
        }
    }
    PQclear(PQprepare(conn, "s", "TABLE t", 0, NULL));

    PGresult *commit = PQexec(conn, "COMMIT");
    bool has_committed = commit && strcmp(PQcmdStatus(commit), "COMMIT") == 0;

    PQclear(commit);
    CHECK(!has_committed || was_refused());
    return PQstatus(conn) == CONNECTION_OK;
}

static bool raise_reports(PGconn *conn)
{
    notices = 0;
    TRY(gives(conn, PQexec(conn, "DO $$BEGIN RAISE NOTICE 'noise'; END$$"), PGRES_COMMAND_OK));

    PGresult *error = PQexec(conn, "SELECT absent");
    TRY(went(conn, error));
    char *verbose = PQresultVerboseErrorMessage(error, PQERRORS_VERBOSE, PQSHOW_CONTEXT_ALWAYS);
    bool is_whole = verbose && strstr(verbose, "LINE 1: SELECT absent");

    CHECK(*PQresultErrorMessage(error));
    PQfreemem(verbose);
    PQclear(error);
    return is_whole && notices == 1;
}

static bool hear_news(PGconn *conn)
{
    TRY(gives(conn, PQexec(conn, "LISTEN a; NOTIFY a, 'news'"), PGRES_COMMAND_OK));
    TRY(PQsetClientEncoding(conn, "LATIN1") == 0);
    CHECK_STR(pg_encoding_to_char(PQclientEncoding(conn)), "LATIN1");

    PGnotify *notification = PQnotifies(conn);
    TRY(notification);
    CHECK_STR(notification->extra, "news");
    PQfreemem(notification);
    return true;
}

static bool copy_both_ways(PGconn *conn)
{
    char *row;

    TRY(PQregisterEventProc(conn, accept_event, "events", NULL));
    TRY(gives(conn, PQexec(conn, "CREATE TEMP TABLE t(a text); COPY t FROM STDIN"), PGRES_COPY_IN));
    TRY(went(conn, PQputCopyData(conn, "x\n", 2) == 1 && PQputCopyData(conn, large, LARGE) == 1));
    TRY(went(conn, PQputCopyEnd(conn, NULL) == 1));
    TRY(gives(conn, PQgetResult(conn), PGRES_COMMAND_OK));
    TRY(gives(conn, PQexec(conn, "COPY t TO STDOUT"), PGRES_COPY_OUT));
    for (int i = 0; i < 2; i++) {
        int length = PQgetCopyData(conn, &row, 0);

        TRY(went(conn, length != -2));
        CHECK_INT(length, i == 0 ? 2 : LARGE + 1);
        PQfreemem(row);
    }
    /* This has to end the COPY first. */
    return gives_value(conn, PQexec(conn, "SELECT 1"), 1, "1");
}

static bool use_large_object(PGconn *conn)
{
    TRY(gives(conn, PQexec(conn, "BEGIN"), PGRES_COMMAND_OK));

    Oid object = lo_creat(conn, 0);
    TRY(went(conn, object != InvalidOid));
    int fd = lo_open(conn, object, INV_WRITE);
    TRY(went(conn, fd >= 0 && lo_write(conn, fd, large, LARGE) == LARGE));
    return went(conn, lo_lseek(conn, fd, 0, SEEK_SET) == 0 && lo_read(conn, fd, large, 9) == 9);
}

static bool escape(PGconn *conn)
{
    const unsigned char *bytes = (const unsigned char *) "ab";
    size_t length;

    TRY(went(conn, is_text(PQescapeLiteral(conn, "it's", 4), "'it''s'")));
    TRY(went(conn, is_text(PQescapeIdentifier(conn, large, LARGE), "\"xxx")));
    TRY(went(conn, is_text((char *) PQescapeByteaConn(conn, bytes, 2, &length), "\\x6162")));
    TRY(is_text((char *) PQunescapeBytea((const unsigned char *) "\\x6162", &length), "ab"));
    TRY(is_text(PQencryptPassword("secret", "user"), "md5"));
    return went(conn, is_text(PQencryptPasswordConn(conn, "s\xc3\xa9", "u", NULL), "SCRAM"));
}

static bool prepare_to_cancel(PGconn *conn)
{
    PGcancel *old = PQgetCancel(conn);
    PGcancelConn *cancel = PQcancelCreate(conn);
    bool is_sent = PQcancelBlocking(cancel);

    PQfreeCancel(old);
    PQcancelFinish(cancel);
    return old && is_sent && has_options(PQconninfo(conn));
}

static bool build_result(PGconn *unused)
{
    PGresAttDesc columns[] = {{.name = "a"}, {.name = "b"}};
    PGresult *result = PQmakeEmptyPGresult(unused, PGRES_TUPLES_OK);
    bool is_built = PQsetResultAttrs(result, 2, columns) && PQresultAlloc(result, LARGE);

    for (int row = 0; is_built && row < 300; row++)
        is_built = PQsetvalue(result, row, 1, large, row % 100 ? 30 : LARGE);
    PGresult *copy = is_built ? PQcopyResult(result, PG_COPYRES_TUPLES) : NULL;
    CHECK(!copy || (PQntuples(copy) == 300 && PQgetlength(copy, 200, 1) == LARGE));
    PQclear(copy);
    PQclear(result);
    return copy;
}

static bool trace_and_print(PGconn *conn)
{
    PQtrace(conn, stdout);
    PGresult *result = PQexec(conn, "SELECT 1 AS a, 'text' AS b");
    PQuntrace(conn);
    TRY(is(conn, result, PGRES_TUPLES_OK));
    PQprint(stdout, result, &(PQprintOpt){.header = 1, .align = 1, .fieldSep = "|"});
    PQdisplayTuples(result, stdout, 1, "|", 1, 0);
    PQclear(result);
    return true;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        Operation *run;
        enum { UNCONNECTED, KEEPS_CONNECTION, MAY_DISCONNECT } kind;
    } operations[] = {
        {"connect_and_finish", connect_and_finish, UNCONNECTED},
        {"be_refused", be_refused, UNCONNECTED},
        {"read_options", read_options, UNCONNECTED},
        {"build_result", build_result, UNCONNECTED},
        {"run_queries", run_queries, KEEPS_CONNECTION},
        {"repeat_queries", repeat_queries, KEEPS_CONNECTION},
        {"stream_rows", stream_rows, KEEPS_CONNECTION},
        {"raise_reports", raise_reports, KEEPS_CONNECTION},
        {"use_large_object", use_large_object, KEEPS_CONNECTION},
        {"escape", escape, KEEPS_CONNECTION},
        {"prepare_to_cancel", prepare_to_cancel, KEEPS_CONNECTION},
        {"trace_and_print", trace_and_print, KEEPS_CONNECTION},
        {"run_pipeline", run_pipeline, MAY_DISCONNECT},
        {"keep_pipeline_in_step", keep_pipeline_in_step, MAY_DISCONNECT},
        {"prepare_and_deallocate", prepare_and_deallocate, MAY_DISCONNECT},
        {"hear_news", hear_news, MAY_DISCONNECT},
        {"copy_both_ways", copy_both_ways, MAY_DISCONNECT},
    };

    CHECK_INT(argc, 3);
    for (size_t i = 0; i < LENGTH(operations); i++) {
        if (strcmp(argv[1], operations[i].name) == 0) {
            may_disconnect = operations[i].kind == MAY_DISCONNECT;
            starve(operations[i].run, operations[i].kind != UNCONNECTED, atoi(argv[2]));
            return 0;
        }
    }
    FAIL("no such operation");
}
