/* The stack that calls on an open connection take, and those that need none. Link with measure.c. */

#include "measure.h"
#include "support/expbuffer.h"
#include "support/test.h"

#include <libpq-events.h>
#include <libpq/libpq-fs.h>
#include <poll.h>
#include <signal.h>

/* Exported, but in no public header. */
#undef PQfreeNotify
void PQfreeNotify(PGnotify *);
int pg_valid_server_encoding(const char *);
int pg_utf_mblen(const unsigned char *);
void (*pqsignal(int, void (*)(int)))(int);

enum { LARGE = 400000 };

static char large[LARGE + 1];
static const char *const values[] = {"short", large};
static const char *const QUERY = "SELECT $1::text, $2::text, g FROM generate_series(1, 3) g";

static void ignore_notice(void *unused, const char *message)
{
    (void) unused, (void) message;
}

static int accept_event(PGEventId id, void *event, void *unused)
{
    (void) id, (void) event, (void) unused;
    return 1;
}

static PGconn *open_connection(void)
{
    PGconn *conn = connect_to_server();

    memset(large, 'x', LARGE);
    MEASURE(PQsetNoticeProcessor(conn, ignore_notice, NULL));
    if (getenv("IS_TRACED")) {
        FILE *file = fopen("/dev/null", "w");

        MEASURE(PQtrace(conn, file));
    }
    return conn;
}

static void expect(PGresult *result, ExecStatusType status)
{
    CHECK_STATUS(result, status);
    MEASURE(PQclear(result));
}

/* PQisBusy() parses every reply, however soon it comes, so each run measures the same paths. */
static PGresult *next_result(PGconn *conn)
{
    while (MEASURED(PQflush(conn)) == 1)
        wait_for_socket(conn, POLLIN | POLLOUT);
    while (MEASURED(PQisBusy(conn))) {
        wait_for_socket(conn, POLLIN);
        CHECK(MEASURED(PQconsumeInput(conn)));
    }
    return MEASURED(PQgetResult(conn));
}

static void take_results(PGconn *conn, int is_sent)
{
    CHECK(is_sent);
    for (PGresult *result; (result = next_result(conn));) {
        CHECK(PQresultStatus(result) != PGRES_FATAL_ERROR);
        MEASURE(PQclear(result));
    }
}

static void queries(void)
{
    PGconn *conn = open_connection();

    expect(MEASURED(PQexec(conn, "SELECT generate_series(1, 20000)")), PGRES_TUPLES_OK);
    expect(MEASURED(PQexecParams(conn, QUERY, 2, NULL, values, NULL, NULL, 0)), PGRES_TUPLES_OK);
    expect(MEASURED(PQprepare(conn, "s", QUERY, 0, NULL)), PGRES_COMMAND_OK);
    expect(MEASURED(PQexecPrepared(conn, "s", 2, values, NULL, NULL, 1)), PGRES_TUPLES_OK);
    expect(MEASURED(PQdescribePrepared(conn, "s")), PGRES_COMMAND_OK);
    expect(MEASURED(PQclosePrepared(conn, "s")), PGRES_COMMAND_OK);
    EXEC(conn, "DECLARE c CURSOR WITH HOLD FOR SELECT 1");
    expect(MEASURED(PQdescribePortal(conn, "c")), PGRES_COMMAND_OK);
    take_results(conn, MEASURED(PQsendDescribePortal(conn, "c")));
    take_results(conn, MEASURED(PQsendClosePortal(conn, "c")));
    expect(MEASURED(PQclosePortal(conn, "c")), PGRES_COMMAND_OK);

    MEASURE(PQsetnonblocking(conn, 1));
    CHECK(MEASURED(PQsendQuery(conn, "SELECT generate_series(1, 3)")));
    take_results(conn, MEASURED(PQsetSingleRowMode(conn)));
    CHECK(MEASURED(PQsendQueryParams(conn, QUERY, 2, NULL, values, NULL, NULL, 0)));
    take_results(conn, MEASURED(PQsetChunkedRowsMode(conn, 2)));
    take_results(conn, MEASURED(PQsendPrepare(conn, "s", QUERY, 0, NULL)));
    take_results(conn, MEASURED(PQsendDescribePrepared(conn, "s")));

    CHECK(MEASURED(PQenterPipelineMode(conn)));
    CHECK(MEASURED(PQsendQueryPrepared(conn, "s", 2, values, NULL, NULL, 0)));
    take_results(conn, MEASURED(PQsendFlushRequest(conn)));
    CHECK(MEASURED(PQsendClosePrepared(conn, "s")));
    CHECK(MEASURED(PQsendPipelineSync(conn)));
    take_results(conn, MEASURED(PQpipelineSync(conn)));
    take_results(conn, true);
    CHECK(MEASURED(PQexitPipelineMode(conn)));
    CHECK_INT(MEASURED(PQsetClientEncoding(conn, "LATIN1")), 0);
    MEASURE(PQuntrace(conn));
    MEASURE(PQfinish(conn));
}

static void errors_and_notices(void)
{
    PGconn *conn = open_connection();
    PGresult *error = MEASURED(PQexec(conn, "SELECT 1,\n\tabsent"));

    MEASURE(PQresultErrorField(error, PG_DIAG_SQLSTATE));
    free(MEASURED(PQresultVerboseErrorMessage(error, PQERRORS_VERBOSE, PQSHOW_CONTEXT_ALWAYS)));
    MEASURE(PQresultErrorMessage(error));
    /* Each of these is out of range, and so formats a notice. */
    MEASURE(PQgetvalue(error, 1, 1));
    MEASURE(PQgetlength(error, 1, 1));
    MEASURE(PQgetisnull(error, 1, 1));
    MEASURE(PQfname(error, 1));
    MEASURE(PQfformat(error, 1));
    MEASURE(PQfmod(error, 1));
    MEASURE(PQfsize(error, 1));
    MEASURE(PQftable(error, 1));
    MEASURE(PQftablecol(error, 1));
    MEASURE(PQftype(error, 1));
    MEASURE(PQparamtype(error, 1));
    expect(error, PGRES_FATAL_ERROR);
    take_results(conn, PQsendQuery(conn, "DO $$BEGIN RAISE NOTICE 'noise'; END$$"));
    EXEC(conn, "LISTEN a; NOTIFY a, 'news'; NOTIFY a, 'more'");

    PGnotify *notification = MEASURED(PQnotifies(conn));
    CHECK(notification);
    MEASURE(PQfreemem(notification));
    CHECK((notification = PQnotifies(conn)));
    MEASURE(PQfreeNotify(notification));
    CHECK(!MEASURED(PQsendQuery(conn, NULL)));
    PQclear(MEASURED(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())")));
    CHECK_INT(MEASURED(PQstatus(conn)), CONNECTION_BAD);
    MEASURE(PQerrorMessage(conn));
    MEASURE(PQfinish(conn));
}

static void copying(void)
{
    PGconn *conn = open_connection();
    char *row, line[100];

    expect(PQexec(conn, "CREATE TEMP TABLE t(a text); COPY t FROM STDIN"), PGRES_COPY_IN);
    CHECK_INT(MEASURED(PQputline(conn, "a\n")), 0);
    CHECK_INT(MEASURED(PQputnbytes(conn, large, LARGE)), 0);
    CHECK_INT(MEASURED(PQputCopyData(conn, large, LARGE)), 1);
    take_results(conn, MEASURED(PQputCopyEnd(conn, NULL)));
    expect(PQexec(conn, "COPY t TO STDOUT"), PGRES_COPY_OUT);
    while (MEASURED(PQgetCopyData(conn, &row, 0)) > 0)
        PQfreemem(row);
    take_results(conn, true);
    expect(PQexec(conn, "COPY (VALUES (1), (2)) TO STDOUT"), PGRES_COPY_OUT);
    CHECK_INT(MEASURED(PQgetline(conn, line, sizeof line)), 0);
    while (MEASURED(PQgetlineAsync(conn, line, sizeof line)) == 0)
        CHECK(PQconsumeInput(conn));
    CHECK_INT(MEASURED(PQgetline(conn, line, sizeof line)), 0);
    take_results(conn, true);
    expect(PQexec(conn, "COPY t FROM STDIN"), PGRES_COPY_IN);
    CHECK_INT(MEASURED(PQendcopy(conn)), 0);
    PQfinish(conn);
}

static void large_objects(void)
{
    enum { BACKEND_PID_FUNCTION = 2026 };
    PGconn *conn = open_connection();
    int answer, length;

    EXEC(conn, "BEGIN");
    Oid object = MEASURED(lo_creat(conn, 0));
    int fd = MEASURED(lo_open(conn, object, INV_WRITE));
    CHECK_INT(MEASURED(lo_write(conn, fd, large, LARGE)), LARGE);
    CHECK_INT(MEASURED(lo_lseek(conn, fd, 1, SEEK_SET)), 1);
    CHECK_INT(MEASURED(lo_tell(conn, fd)), 1);
    CHECK_INT(MEASURED(lo_read(conn, fd, large, LARGE)), LARGE - 1);
    CHECK_INT(MEASURED(lo_lseek64(conn, fd, 0, SEEK_SET)), 0);
    CHECK_INT(MEASURED(lo_tell64(conn, fd)), 0);
    CHECK_INT(MEASURED(lo_truncate(conn, fd, 20000)), 0);
    CHECK_INT(MEASURED(lo_truncate64(conn, fd, 10000)), 0);
    CHECK_INT(MEASURED(lo_close(conn, fd)), 0);
    CHECK_INT(MEASURED(lo_export(conn, object, "object")), 1);
    CHECK_INT(MEASURED(lo_unlink(conn, object)), 1);
    CHECK(MEASURED(lo_create(conn, 0)));
    CHECK(MEASURED(lo_import(conn, "object")));
    CHECK(MEASURED(lo_import_with_oid(conn, "object", object)));
    expect(MEASURED(PQfn(conn, BACKEND_PID_FUNCTION, &answer, &length, 1, NULL, 0)),
           PGRES_COMMAND_OK);
    PQfinish(conn);
}

static void results(void)
{
    PGconn *conn = open_connection();
    PGresAttDesc columns[] = {{.name = "a"}, {.name = "b"}};
    FILE *file = fopen("/dev/null", "w");

    CHECK(MEASURED(PQregisterEventProc(conn, accept_event, "events", NULL)));
    PGresult *result = MEASURED(PQmakeEmptyPGresult(conn, PGRES_TUPLES_OK));
    CHECK(MEASURED(PQfireResultCreateEvents(conn, result)));
    CHECK(MEASURED(PQsetInstanceData(conn, accept_event, file)));
    CHECK(MEASURED(PQinstanceData(conn, accept_event)));
    CHECK(MEASURED(PQresultSetInstanceData(result, accept_event, file)));
    CHECK(MEASURED(PQresultInstanceData(result, accept_event)));
    CHECK(MEASURED(PQsetResultAttrs(result, 2, columns)));
    CHECK(MEASURED(PQresultAlloc(result, LARGE)));
    for (int row = 0; row < 3; row++)
        CHECK(MEASURED(PQsetvalue(result, row, 1, large, 1000 * row)));
    CHECK_INT(MEASURED(PQfnumber(result, "\"b\"")), 1);
    expect(MEASURED(PQcopyResult(result, PG_COPYRES_TUPLES | PG_COPYRES_EVENTS)), PGRES_TUPLES_OK);
    for (int flags = 0; flags < 32; flags++) {
        PQprintOpt layout = {flags & 1, flags & 2, flags & 4, flags & 8, flags & 16, .fieldSep = "|"};

        MEASURE(PQprint(file, result, &layout));
    }
    MEASURE(PQdisplayTuples(result, file, 1, "|", 1, 0));
    MEASURE(PQprintTuples(result, file, 1, 0, 20));
    PQclear(result);

    result = PQexec(conn, "CREATE TEMP TABLE t(a int); INSERT INTO t VALUES (1)");
    CHECK_STR(MEASURED(PQcmdTuples(result)), "1");
    MEASURE(PQcmdStatus(result));
    MEASURE(PQresultStatus(result));
    MEASURE(PQntuples(result));
    MEASURE(PQnfields(result));
    MEASURE(PQnparams(result));
    MEASURE(PQbinaryTuples(result));
    MEASURE(PQresultMemorySize(result));
    MEASURE(PQoidValue(result));
    MEASURE(PQoidStatus(result));
    PQclear(result);
    CHECK(MEASURED(PQparameterStatus(conn, "TimeZone")));
    MEASURE(PQsslAttribute(conn, "key_bits"));
    MEASURE(PQsocketPoll(0, 1, 0, 0));
    PQfinish(conn);
}

static void escaping_and_passwords(void)
{
    PGconn *conn = open_connection();
    const unsigned char *bytes = (const unsigned char *) "\\x6162";
    char escaped[100];
    size_t length;

    MEASURE(PQescapeString(escaped, "it's", 4));
    MEASURE(PQescapeStringConn(conn, escaped, "it's \xff", 6, NULL));
    free(MEASURED(PQescapeLiteral(conn, large, LARGE)));
    free(MEASURED(PQescapeIdentifier(conn, "\xc3\xa9\"", 3)));
    free(MEASURED(PQescapeBytea(bytes, 6, &length)));
    free(MEASURED(PQescapeByteaConn(conn, bytes, 6, &length)));
    free(MEASURED(PQunescapeBytea(bytes, &length)));
    MEASURE(PQdsplen("\xc3\xa9", 6));
    MEASURE(PQenv2encoding());
    MEASURE(pg_char_to_encoding("latin-1"));
    free(MEASURED(PQencryptPassword("secret", "user")));
    free(MEASURED(PQencryptPasswordConn(conn, "s\xc3\xa9", "user", NULL)));
    EXEC(conn, "BEGIN; CREATE USER passing");
    expect(MEASURED(PQchangePassword(conn, "passing", "secret")), PGRES_COMMAND_OK);
    PQfinish(conn);
}

static void connection_state(void)
{
    PGconn *conn = open_connection();

    MEASURE(PQdb(conn));
    MEASURE(PQuser(conn));
    MEASURE(PQpass(conn));
    MEASURE(PQhost(conn));
    MEASURE(PQhostaddr(conn));
    MEASURE(PQport(conn));
    MEASURE(PQtty(conn));
    MEASURE(PQoptions(conn));
    MEASURE(PQsocket(conn));
    MEASURE(PQbackendPID(conn));
    MEASURE(PQserverVersion(conn));
    MEASURE(PQprotocolVersion(conn));
    MEASURE(PQfullProtocolVersion(conn));
    MEASURE(PQtransactionStatus(conn));
    MEASURE(PQpipelineStatus(conn));
    MEASURE(PQclientEncoding(conn));
    MEASURE(PQisnonblocking(conn));
    MEASURE(PQconnectionNeedsPassword(conn));
    MEASURE(PQconnectionUsedPassword(conn));
    MEASURE(PQconnectionUsedGSSAPI(conn));
    MEASURE(PQgssEncInUse(conn));
    MEASURE(PQgetgssctx(conn));
    MEASURE(PQsslInUse(conn));
    MEASURE(PQgetssl(conn));
    MEASURE(PQsslAttributeNames(conn));
    MEASURE(PQsslStruct(conn, "OpenSSL"));
    MEASURE(PQsetErrorVerbosity(conn, PQERRORS_TERSE));
    MEASURE(PQsetErrorContextVisibility(conn, PQSHOW_CONTEXT_NEVER));
    MEASURE(PQsetNoticeReceiver(conn, NULL, NULL));
    MEASURE(PQsetTraceFlags(conn, 0));
    MEASURE(PQdefaultAuthDataHook(PQAUTHDATA_OAUTH_BEARER_TOKEN, conn, NULL));
    MEASURE(PQdefaultSSLKeyPassHook_OpenSSL(large, LARGE, conn));
    PQfinish(conn);
}

/* Stock 18 lacks this one. */
__attribute__((weak)) pgthreadlock_t PQgetThreadLock(void);

static void without_a_connection(void)
{
    MEASURE(PQlibVersion());
    MEASURE(PQisthreadsafe());
    MEASURE(PQgetCurrentTimeUSec());
    MEASURE(PQresStatus(PGRES_TUPLES_OK));
    MEASURE(PQinitSSL(1));
    MEASURE(PQinitOpenSSL(1, 1));
    MEASURE(PQregisterThreadLock(NULL));
    if (PQgetThreadLock)
        MEASURE(PQgetThreadLock());
    MEASURE(PQsetAuthDataHook(NULL));
    MEASURE(PQgetAuthDataHook());
    MEASURE(PQsetSSLKeyPassHook_OpenSSL(NULL));
    MEASURE(PQgetSSLKeyPassHook_OpenSSL());
    MEASURE(PQmblen("\xc3\xa9", 6));
    MEASURE(PQmblenBounded("\xc3\xa9", 6));
    MEASURE(pg_utf_mblen((const unsigned char *) "\xc3\xa9"));
    MEASURE(pg_encoding_to_char(6));
    MEASURE(pg_valid_server_encoding("latin-1"));
    MEASURE(pg_valid_server_encoding_id(6));
    MEASURE(pqsignal(SIGUSR1, SIG_DFL));
}

static void append_list(Buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    MEASURE(appendPQExpBufferVA(buffer, format, arguments));
    va_end(arguments);
}

static void string_buffers(void)
{
    Buffer *buffer = MEASURED(createPQExpBuffer());

    MEASURE(printfPQExpBuffer(buffer, "%s %5d %m", "text", 1));
    append_list(buffer, "%s %d", "text", 1);
    MEASURE(appendPQExpBuffer(buffer, "%2$s %1$500g", 1.5, "text"));
    MEASURE(appendPQExpBufferStr(buffer, "text"));
    MEASURE(appendPQExpBufferChar(buffer, 'c'));
    MEASURE(appendBinaryPQExpBuffer(buffer, large, LARGE));
    CHECK(MEASURED(enlargePQExpBuffer(buffer, 2 * LARGE)));
    MEASURE(resetPQExpBuffer(buffer));
    MEASURE(termPQExpBuffer(buffer));
    MEASURE(initPQExpBuffer(buffer));
    MEASURE(destroyPQExpBuffer(buffer));
}

SCENARIOS(SCENARIO(queries), SCENARIO(errors_and_notices), SCENARIO(copying),
          SCENARIO(large_objects), SCENARIO(results), SCENARIO(escaping_and_passwords),
          SCENARIO(connection_state), SCENARIO(without_a_connection), SCENARIO(string_buffers))
