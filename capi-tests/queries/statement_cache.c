/* OXIPQ_STATEMENT_CACHE. Scenarios that ask whether a statement is cached run only on oxipq. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"
#include "support/usage.h"

#include <poll.h>
#include <sys/epoll.h>

static size_t writes, parses;
static bool prints_writes;

static ssize_t count_messages(int fd, const struct iovec *parts, size_t count)
{
    const unsigned char *bytes = parts[0].iov_base;

    writes++;
    if (prints_writes)
        print_bytes("written", bytes, parts[0].iov_len);
    for (size_t at = 0; count == 1 && at + 5 <= parts[0].iov_len;
         at += 1 + (bytes[at + 3] << 8 | bytes[at + 4]))
        parses += bytes[at] == 'P';
    return real_write(fd, parts, count);
}

static PGconn *connect_and_count(void)
{
    PGconn *conn = connect_to_server();

    intercept(PQsocket(conn), (Hooks){.write = count_messages});
    return conn;
}

static PGresult *run(PGconn *conn, const char *sql, const char *value)
{
    return PQexecParams(conn, sql, value != NULL, NULL, &value, NULL, NULL, 0);
}

static void show(PGconn *conn, const char *sql, const char *value)
{
    print_and_clear(run(conn, sql, value));
}

/* Runs a text often enough to be cached. */
static void warm(PGconn *conn, const char *sql, const char *value)
{
    for (int i = 0; i < 3; i++)
        PQclear(CHECK_STATUS(run(conn, sql, value), PGRES_TUPLES_OK));
}

static bool is_cached(PGconn *conn, const char *sql, const char *value)
{
    size_t before = parses;

    PQclear(CHECK_STATUS(run(conn, sql, value), PGRES_TUPLES_OK));
    return parses == before;
}

static int prepared_on_server(PGconn *conn)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, "TABLE pg_prepared_statements"), PGRES_TUPLES_OK);
    int count = PQntuples(result);

    PQclear(result);
    return count;
}

/* These are compared with stock. */

static void same_literals(void)
{
    PGconn *conn = connect_to_server();
    const char *settings[] = {"TimeZone", "Asia/Tokyo", "DateStyle", "ISO, DMY",
                              "client_encoding", "LATIN1", "standard_conforming_strings", "off"};
    const char *texts[] = {
        "SELECT 'now'::timestamptz = now()",
        "SELECT lower('[NOW,)'::tstzrange) = now()",
        "SELECT 'no'\n'w'::timestamptz = now()",
        "SELECT 'today'::timestamptz = current_date",
        "SELECT extract(epoch FROM '2020-01-02 03:04'::timestamptz)",
        "SELECT extract(month FROM '1/2/03'::date)",
        "SELECT length('\xc3\xa9')",
        "SELECT length('a\\\\b')",
    };

    /* The cache cannot see what a function sets. */
    EXEC(conn, "CREATE FUNCTION pg_temp.put(text, text) RETURNS text RETURN set_config($1, $2, false)");
    for (size_t i = 0; i <= LENGTH(settings); i += 2) {
        for (size_t j = 0; j < 3 * LENGTH(texts); j++)
            show(conn, texts[j / 3], NULL);
        if (i < LENGTH(settings))
            PQclear(CHECK_STATUS(PQexecParams(conn, "SELECT pg_temp.put($1, $2)", 2, NULL,
                                              &settings[i], NULL, NULL, 0), PGRES_TUPLES_OK));
    }
    PQfinish(conn);
}

static void same_types_and_notices(void)
{
    PGconn *conn = connect_to_server();
    const char *value = "01";
    const Oid types[] = {23, 25, 1700};

    for (int i = 0; i < 9; i++)
        print_and_clear(PQexecParams(conn, "SELECT $1", 1, &types[i % 3], &value, NULL, NULL, 0));
    warm(conn, "SELECT $1::int", "1");
    for (int i = 0; i < 3; i++) {
        show(conn, "SELECT $1::int", NULL);
        show(conn, "SELECT NULL::timestamp(7)", NULL);
    }
    warm(conn, "SELECT $1::int", "1");
    show(conn, "SELECT $1::int", "not a number");
    PQfinish(conn);
}

static void count_notice(void *count, const char *message)
{
    (void) message;
    ++*(int *) count;
}

/* The parser's notice arrives while the caller has yet to take the result before it. */
static void same_notices_in_a_pipeline(void)
{
    PGconn *conn = connect_to_server();
    int notices = 0;

    PQsetNoticeProcessor(conn, count_notice, &notices);
    enter_pipeline(conn);
    for (int i = 0; i < 4; i++) {
        SEND(conn, "SELECT 1");
        SEND(conn, "SELECT NULL::timestamp(7) IS NULL");
        CHECK(PQpipelineSync(conn));
        EXPECT_VALUE(conn, "1");
        EXPECT_VALUE(conn, "t");
        EXPECT_SYNC(conn);
        SHOW_INT(notices);
    }
    CHECK(notices >= 4);
    finish_pipeline(conn);
}

/* Inside a transaction nothing is retried, so a stale statement would show. */
static void same_after_own_changes(void)
{
    const char *changes[] = {
        "ALTER TABLE t ADD b int",
        "SAVEPOINT s",
        "ALTER TABLE t ALTER a TYPE text",
        "ROLLBACK TO s",
        "DEALLOCATE ALL",
        "SET LOCAL search_path = pg_catalog, pg_temp",
        "COMMIT; BEGIN; ALTER TABLE t DROP b",
        "ROLLBACK; BEGIN",
        "DO $$ BEGIN ALTER TABLE t ADD c int; END $$",
    };
    const char *insert = "INSERT INTO t (a) VALUES ($1) RETURNING *";
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TEMP TABLE t (a int); BEGIN");
    for (size_t i = 0; i < LENGTH(changes); i++) {
        warm(conn, insert, "07");
        EXEC(conn, changes[i]);
        show(conn, insert, "07");
    }
    PQclear(PQprepare(conn, "widen", "ALTER TABLE t ALTER a TYPE numeric", 0, NULL));
    warm(conn, insert, "07");
    print_and_clear(PQexecPrepared(conn, "widen", 0, NULL, NULL, NULL, 0));
    warm(conn, insert, "7.5");
    EXEC(conn, "COMMIT");
    warm(conn, insert, "07");
    EXEC(conn, "DISCARD ALL");
    EXEC(conn, "CREATE TEMP TABLE t (a text); BEGIN");
    show(conn, insert, "07");
    PQfinish(conn);
}

static void same_unnamed_statement(void)
{
    PGconn *conn = connect_to_server();
    const char *value = "5";

    warm(conn, "SELECT $1::int + 1 AS cached", "1");
    PQclear(PQprepare(conn, "", "SELECT $1::text AS own", 0, NULL));
    print_and_clear(PQexecPrepared(conn, "", 1, &value, NULL, NULL, 0));
    show(conn, "SELECT $1::int + 1 AS cached", "1");
    print_and_clear(PQdescribePrepared(conn, ""));
    print_and_clear(PQexecPrepared(conn, "", 1, &value, NULL, NULL, 0));
    print_and_clear(PQclosePrepared(conn, ""));
    print_and_clear(PQdescribePrepared(conn, ""));
    show(conn, "SELECT $1::int + 1 AS cached", "1");
    EXEC(conn, "SELECT");
    print_and_clear(PQexecPrepared(conn, "", 1, &value, NULL, NULL, 0));
    PQfinish(conn);
}

static void same_after_a_skipped_parse(void)
{
    PGconn *conn = connect_to_server();

    show(conn, "SELECT $1::int", "1");
    enter_pipeline(conn);
    SEND(conn, "SELECT 1 / 0");
    SEND(conn, "SELECT $1::int", "2");
    CHECK(PQpipelineSync(conn));
    SEND(conn, "SELECT $1::int", "3");
    CHECK(PQpipelineSync(conn));
    EXPECT_ERROR(conn, "22012");
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    EXPECT_VALUE(conn, "3");
    EXPECT_SYNC(conn);
    for (int i = 0; i < 3; i++) {
        SEND(conn, "SELECT $1::int", "4");
        CHECK(PQpipelineSync(conn));
        EXPECT_VALUE(conn, "4");
        EXPECT_SYNC(conn);
    }
    finish_pipeline(conn);
}

/* A retry is made within PQisBusy(), and its reply must wake an edge-triggered loop. */
static void same_after_changes_from_outside(void)
{
    const char *changes[] = {
        "ALTER TABLE t ADD b int",
        "ALTER TABLE t ALTER a TYPE text",
        "DROP TABLE t; CREATE TYPE e AS ENUM ('1'); CREATE TABLE t AS SELECT '1'::e AS a",
        "DROP TYPE e CASCADE; CREATE TYPE e AS ENUM ('1'); ALTER TABLE t ADD a e DEFAULT '1'",
        "DROP TABLE t",
    };
    PGconn *conn = connect_to_server(), *other = connect_to_server();
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    CHECK_INT(epoll_ctl(loop, EPOLL_CTL_ADD, PQsocket(conn), &event), 0);
    EXEC(other, "SET client_min_messages = warning; CREATE TABLE t AS SELECT 1 AS a");
    for (size_t i = 0; i < LENGTH(changes); i++) {
        warm(conn, "SELECT pg_column_size(t) > 0 FROM t WHERE a = $1", "1");
        EXEC(other, changes[i]);
        SEND(conn, "SELECT pg_column_size(t) > 0 FROM t WHERE a = $1", "1");
        CHECK(PQsetSingleRowMode(conn));
        for (PGresult *result;; print_and_clear(result)) {
            while (PQisBusy(conn)) {
                CHECK_INT(epoll_wait(loop, &event, 1, 20000), 1);
                CHECK(PQconsumeInput(conn));
            }
            if (!(result = PQgetResult(conn)))
                break;
        }
        SHOW_STR(PQerrorMessage(conn));
    }
    PQfinish(conn);
    PQfinish(other);
}

static void same_after_an_error_while_running(void)
{
    PGconn *conn = connect_to_server();
    const char *count = "SELECT nextval('s') / $1::int";

    EXEC(conn, "CREATE SEQUENCE s");
    warm(conn, count, "1");
    show(conn, count, "0");
    show(conn, count, "1");
    PQfinish(conn);
}

/* With the cache off. */
static void bytes_on_the_wire(void)
{
    PGconn *conn = connect_and_count();

    prints_writes = true;
    EXEC(conn, "BEGIN");
    warm(conn, "SELECT $1::int", "1");
    show(conn, "COMMIT", NULL);
    show(conn, "BEGIN", NULL);
    print_and_clear(PQdescribePrepared(conn, ""));
    enter_pipeline(conn);
    for (int i = 0; i < 3; i++)
        SEND(conn, "SELECT $1::int", "1");
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 3; i++)
        EXPECT_VALUE(conn, "1");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

/* The rest run on oxipq alone, with room for four statements. */

static void prepared_once(void)
{
    PGconn *conn = connect_and_count();

    for (int i = 0; i < 10; i++)
        warm(conn, "SELECT $1::int", "1");
    CHECK(parses == 2 && writes == 30);
    enter_pipeline(conn);
    for (int i = 0; i < 20; i++)
        SEND(conn, "SELECT $1::text", "a");
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i < 20; i++)
        EXPECT_VALUE(conn, "a");
    EXPECT_SYNC(conn);
    CHECK(parses == 4 && writes == 31);
    CHECK(PQexitPipelineMode(conn));
    EXEC(conn, "BEGIN; SET LOCAL app.name = 'a'; COMMIT");
    CHECK(is_cached(conn, "SELECT $1::text", "a"));

    /* A new session has no statements. */
    PQreset(conn);
    intercept(PQsocket(conn), (Hooks){.write = count_messages});
    EXEC(conn, "BEGIN");
    warm(conn, "SELECT $1::int", "1");
    CHECK(is_cached(conn, "SELECT $1::int", "1"));
    PQfinish(conn);
}

static void cached_again_in_a_pipeline_after_a_change(void)
{
    PGconn *conn = connect_and_count();

    enter_pipeline(conn);
    SEND(conn, "SET search_path = public");
    CHECK(PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    for (int i = 0; i < 10; i++) {
        SEND(conn, "SELECT $1::int", "1");
        CHECK(PQpipelineSync(conn));
        EXPECT_VALUE(conn, "1");
        EXPECT_SYNC(conn);
    }
    CHECK_INT(parses, 3);
    finish_pipeline(conn);
}

static void bounded(void)
{
    PGconn *conn = connect_and_count();
    char sql[32];
    long heap = 0;

    warm(conn, "SELECT 'hot'", NULL);
    for (int i = 0; i < 900; i++) {
        snprintf(sql, sizeof sql, "SELECT %d", i);
        if (i % 3)
            PQclear(run(conn, sql, NULL));
        else
            warm(conn, sql, NULL);
        CHECK(is_cached(conn, "SELECT 'hot'", NULL));
        if (i % 50 == 49)
            CHECK_INT(prepared_on_server(conn), 4);
        if (i == 500)
            heap = current_usage().heap;
    }
    CHECK(current_usage().heap < heap + 4096);

    /* The server skips these Closes, so they have to be sent again. */
    EXEC(conn, "SET search_path = public");
    enter_pipeline(conn);
    SEND(conn, "SHOW nothing");
    for (int i = 0; i < 4; i++)
        SEND(conn, "SELECT 1");
    CHECK(PQpipelineSync(conn));
    while (!PQexitPipelineMode(conn))
        PQclear(PQgetResult(conn));
    for (int i = 0; i < 3; i++)
        warm(conn, "SELECT 1", NULL);
    CHECK_INT(prepared_on_server(conn), 1);
    PQfinish(conn);
}

static void error_in_a_transaction_comes_once(void)
{
    PGconn *conn = connect_and_count(), *other = connect_to_server();

    EXEC(other, "CREATE TABLE t (a int)");
    warm(conn, "TABLE t", NULL);
    warm(conn, "SELECT * FROM t", NULL);
    EXEC(other, "ALTER TABLE t ADD b int");
    EXEC(conn, "BEGIN");
    check_error(run(conn, "TABLE t", NULL), "0A000");
    EXEC(conn, "ROLLBACK; BEGIN");
    warm(conn, "SELECT * FROM t", NULL);
    warm(conn, "TABLE t", NULL);
    EXEC(conn, "COMMIT");
    CHECK(is_cached(conn, "TABLE t", NULL));

    /* With no Sync after it, the INSERT is lost with the error. A retry would hide that. */
    EXEC(other, "ALTER TABLE t ADD c int");
    enter_pipeline(conn);
    SEND(conn, "INSERT INTO t VALUES (1)");
    CHECK(PQsendFlushRequest(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    CHECK(PQexitPipelineMode(conn));
    check_error(run(conn, "TABLE t", NULL), "0A000");
    PQfinish(conn);
    PQfinish(other);
}

static void timeouts_are_not_retried(void)
{
    PGconn *conn = connect_and_count(), *other = connect_to_server();

    EXEC(conn, "CREATE TABLE t (a int); SET lock_timeout = '20ms'");
    warm(conn, "TABLE t", NULL);
    EXEC(other, "BEGIN; LOCK t");
    writes = 0;
    check_error(run(conn, "TABLE t", NULL), "55P03");
    CHECK_INT(writes, 1);

    EXEC(other, "COMMIT");
    EXEC(conn, "SET lock_timeout = 0");
    warm(conn, "TABLE t", NULL);
    EXEC(other, "BEGIN; LOCK t");
    writes = 0;
    SEND(conn, "TABLE t");
    while (poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 20) == 0)
        CHECK(PQrequestCancel(conn));
    EXPECT_ERROR(conn, "57014");
    CHECK_INT(writes, 1);
    PQfinish(conn);
    PQfinish(other);
}

static void keep_sqlstate(void *sqlstate, const PGresult *notice)
{
    snprintf(sqlstate, 6, "%s", PQresultErrorField(notice, PG_DIAG_SQLSTATE));
}

/* Leaves the server delivering notifications, between a stale INSERT's error and ReadyForQuery. */
static void stall_before_a_retry(PGconn *conn)
{
    const char *insert = "INSERT INTO t (a) VALUES ($1) RETURNING *";
    PGconn *other = connect_to_server(), *third = connect_to_server();

    EXEC(conn, "CREATE TABLE t (a int); LISTEN c");
    warm(conn, insert, "1");
    EXEC(other, "BEGIN; ALTER TABLE t ADD b int");
    SEND(conn, insert, "2");
    wait_for_backend(conn, "relation", third);
    EXEC(third, "SELECT pg_notify('c', repeat('x', 7000) || generate_series(1, 2000))");
    EXEC(other, "COMMIT");
    wait_for_backend(conn, "ClientWrite", third);
    PQfinish(other);
    PQfinish(third);
}

static void second_error_before_a_retry(void)
{
    PGconn *conn = connect_to_server();
    char sqlstate[6] = "";

    /* Logging the end of the delivery makes the server look for a cancel. */
    EXEC(conn, "SET trace_notify = on; SET log_min_messages = debug1");
    PQsetNoticeReceiver(conn, keep_sqlstate, sqlstate);
    stall_before_a_retry(conn);
    CHECK(PQrequestCancel(conn));
    EXPECT_VALUE(conn, "2");
    CHECK_STR(sqlstate, "57014");
    SEND(conn, "SELECT count(*) FROM t WHERE a = 2");
    EXPECT_VALUE(conn, "1");
    PQfinish(conn);
}

static void statements_lost_unseen(void)
{
    PGconn *conn = connect_and_count();

    EXEC(conn, "CREATE FUNCTION forget() RETURNS void LANGUAGE sql AS 'DEALLOCATE ALL'");
    warm(conn, "SELECT 1", NULL);
    EXEC(conn, "SELECT forget()");
    warm(conn, "SELECT 1", NULL);
    CHECK(!is_cached(conn, "SELECT 1", NULL));
    PQfinish(conn);
}

static void large_calls_are_not_copied(void)
{
    PGconn *conn = connect_to_server();
    char *large = calloc(1, 4 * MEGABYTE + 1);

    memset(large, 'x', 4 * MEGABYTE);
    warm(conn, "SELECT length($1)", "x");
    long heap = current_usage().heap;
    warm(conn, "SELECT length($1)", large);
    CHECK(current_usage().heap < heap + MEGABYTE);
    free(large);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(same_literals), SCENARIO(same_types_and_notices),
          SCENARIO(same_notices_in_a_pipeline), SCENARIO(same_after_own_changes),
          SCENARIO(same_unnamed_statement), SCENARIO(same_after_a_skipped_parse),
          SCENARIO(same_after_changes_from_outside), SCENARIO(same_after_an_error_while_running),
          SCENARIO(bytes_on_the_wire), SCENARIO(prepared_once),
          SCENARIO(cached_again_in_a_pipeline_after_a_change), SCENARIO(bounded),
          SCENARIO(error_in_a_transaction_comes_once), SCENARIO(timeouts_are_not_retried),
          SCENARIO(second_error_before_a_retry), SCENARIO(statements_lost_unseen),
          SCENARIO(large_calls_are_not_copied))
