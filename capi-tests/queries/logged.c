/* Commands for OXIPQ_LOG to describe. tests/queries/test_command_log.py reads the lines. */

#include "faults/frozen.h"
#include "support/pipeline.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAUSE 0.3

static void drop(PGresult *result, ExecStatusType status)
{
    PQclear(CHECK_STATUS(result, status));
}

static void drain(PGconn *conn)
{
    for (PGresult *result; (result = PQgetResult(conn));)
        PQclear(result);
}

static void prepare(PGconn *conn, const char *name, const char *sql)
{
    drop(PQprepare(conn, name, sql, 0, NULL), PGRES_COMMAND_OK);
}

static void execute(PGconn *conn, const char *name)
{
    drop(PQexecPrepared(conn, name, 0, NULL, NULL, NULL, 0), PGRES_TUPLES_OK);
}

static void copy_in(PGconn *conn, bool is_extended, double pause)
{
    const char *sql = "COPY sink FROM STDIN";

    drop(is_extended ? PQexecParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0) : PQexec(conn, sql),
         PGRES_COPY_IN);
    CHECK(PQputCopyData(conn, "secret\nsecret\n", 14) == 1 && PQflush(conn) == 0);
    sleep_for(pause);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drain(conn);
}

static void copy_out(PGconn *conn, const char *sql, double pause_per_row)
{
    drop(PQexec(conn, sql), PGRES_COPY_OUT);
    for (char *row; PQgetCopyData(conn, &row, 0) > 0; PQfreemem(row))
        sleep_for(pause_per_row);
    drain(conn);
}

static void every_kind(void)
{
    PGconn *conn = connect_to_server();
    const char *secret = "secret";
    int value, length;

    EXEC(conn, "CREATE TEMP TABLE sink (line text)");
    EXEC(conn, "INSERT INTO sink VALUES ('secret'), ('secret'); SHOW port");
    drop(PQexec(conn, "SELECT 'secret'::int"), PGRES_FATAL_ERROR);
    drop(PQexecParams(conn, "SELECT $1", 1, NULL, &secret, NULL, NULL, 0), PGRES_TUPLES_OK);
    prepare(conn, "find", "SELECT line FROM sink WHERE line = $1");
    drop(PQexecPrepared(conn, "find", 1, &secret, NULL, NULL, 0), PGRES_TUPLES_OK);
    drop(PQdescribePrepared(conn, "find"), PGRES_COMMAND_OK);
    drop(PQclosePrepared(conn, "find"), PGRES_COMMAND_OK);
    drop(PQexecPrepared(conn, "find", 1, &secret, NULL, NULL, 0), PGRES_FATAL_ERROR);
    copy_in(conn, false, 0);
    copy_in(conn, true, 0);
    copy_out(conn, "COPY sink TO STDOUT", 0);
    SEND(conn, "TABLE sink");
    CHECK(PQsetSingleRowMode(conn));
    drain(conn);
    SEND(conn, "TABLE sink");
    CHECK(PQsetChunkedRowsMode(conn, 4));
    drain(conn);
    /* pg_backend_pid() */
    drop(PQfn(conn, 2026, &value, &length, 1, NULL, 0), PGRES_COMMAND_OK);
    printf("%d\n", value);
    PQfinish(conn);
}

static void pipeline(void)
{
    PGconn *conn = connect_to_server();

    enter_pipeline(conn);
    SEND(conn, "SELECT 1 AS first");
    SEND(conn, "SELECT failing");
    SEND(conn, "SELECT 1 AS skipped");
    CHECK(PQsendPipelineSync(conn));
    SEND(conn, "SELECT failing_again");
    CHECK(PQsendFlushRequest(conn));
    for (int command = 0; command < 4; command++)
        drain(conn);
    SEND(conn, "SELECT 1 AS sent_in_vain");
    CHECK(PQpipelineSync(conn));
    drain(conn);
    drain(conn);
    finish_pipeline(conn);
}

static void statement_texts(void)
{
    PGconn *conn = connect_to_server();
    static char text[6000] = "SELECT 1 AS long, '";
    char name[16];

    prepare(conn, "kept", "SELECT 1 AS original");
    drop(PQprepare(conn, "kept", "SELECT 1 AS refused", 0, NULL), PGRES_FATAL_ERROR);
    execute(conn, "kept");
    EXEC(conn, "DEALLOCATE kept; PREPARE kept AS SELECT 1 AS replaced");
    execute(conn, "kept");

    memset(strchr(text, 0), 's', 5000);
    strcat(text, "'");
    enter_pipeline(conn);
    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof name, "long%d", i);
        CHECK(PQsendPrepare(conn, name, text, 0, NULL));
    }
    CHECK(PQpipelineSync(conn));
    for (int i = 0; i <= 100; i++)
        drain(conn);
    CHECK(PQexitPipelineMode(conn));
    execute(conn, "long0");
    execute(conn, "long99");
    PQfinish(conn);
}

/* Each text hides its literal only from a reader that knows the session's settings at the time. */
static void dialects(void)
{
    PGconn *conn = connect_to_server();

    prepare(conn, "standard", "SELECT '\\', ' secret '");
    EXEC(conn, "SET standard_conforming_strings = off; SET escape_string_warning = off");
    execute(conn, "standard");
    EXEC(conn, "SELECT '\\' secret '; RESET standard_conforming_strings");
    EXEC(conn, "SET client_encoding = SJIS");
    EXEC(conn, "SELECT E'\x95\\', ' secret '");
    prepare(conn, "\x95\\\"\n", "SELECT");
    PQfinish(conn);
}

/* Each command spends PAUSE in the way that its column is named for. */
static void time_split(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "SELECT 1 AS fast; CREATE TEMP TABLE sink (line text)");
    EXEC(conn, "SELECT pg_sleep(0.3) AS wait");
    EXEC(conn, "SELECT repeat('x', 20000) AS transfer, pg_sleep(n) FROM unnest('{0,0.3}'::real[]) n");

    SEND(conn, "SELECT pg_sleep(0.3) AS wait");
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    drain(conn);

    SEND(conn, "SELECT 1 AS application");
    wait_for_socket(conn, POLLIN);
    sleep_for(PAUSE);
    drain(conn);

    SEND(conn, "SELECT repeat('x', 3000) AS application FROM generate_series(1, 30)");
    CHECK(PQsetSingleRowMode(conn));
    for (PGresult *row; (row = PQgetResult(conn)); PQclear(row))
        sleep_for(PAUSE / 30);

    copy_out(conn, "COPY (SELECT repeat('x', 3000) AS application FROM generate_series(1, 30)) TO STDOUT",
             PAUSE / 30);
    copy_in(conn, false, PAUSE);
    PQfinish(conn);
}

static void one_query(void)
{
    PGconn *conn = connect_to_server();

    PQclear(PQexec(conn, argument(0)));
    PQfinish(conn);
}

static void reset(void)
{
    PGconn *conn = connect_to_server();

    SEND(conn, "SELECT 1 AS abandoned");
    PQreset(conn);
    EXEC(conn, "SELECT 1");
    EXEC(conn, "SELECT 2");
    PQfinish(conn);
}

static void frozen(void)
{
    PGconn *conn = connect_with("oxipq_reply_timeout=100ms");

    freeze(conn);
    drop(PQexec(conn, "SELECT 'secret' AS stuck"), PGRES_FATAL_ERROR);
    PQfinish(conn);
}

static void in_a_child(void (*work)(PGconn *), PGconn *conn)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        work(conn);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    printf("%d\n", child);
}

static void use_twice(PGconn *conn)
{
    EXEC(conn, "SELECT 1");
    EXEC(conn, "SELECT 2");
}

static void use_another(PGconn *conn)
{
    conn = connect_to_server();
    use_twice(conn);
    PQfinish(conn);
}

static void forks(void)
{
    PGconn *conn = connect_to_server();

    in_a_child(use_another, conn);
    in_a_child(use_twice, conn);
    use_twice(conn);
    in_a_child(PQfinish, conn);
    printf("%d\n", getpid());
    PQfinish(conn);
}

static void transactions(void)
{
    PGconn *conn = connect_with("oxipq_pipeline_begin=1");

    for (int i = 0; i < 3; i++) {
        EXEC(conn, "BEGIN");
        sleep_for(i == 2 ? PAUSE : 0);
        EXEC(conn, "SELECT pg_sleep(0.1)");
        EXEC(conn, "COMMIT");
    }
    PQfinish(conn);
}

/* The server reports a changed setting only at the end of the batch, or never. */
static void dialects_in_a_batch(void)
{
    PGconn *conn = connect_to_server();
    const char *texts[] = {
        "SET escape_string_warning = off", "SET standard_conforming_strings = off",
        "SELECT 1, 'a\\' secret \\' b'",   "RESET standard_conforming_strings",
        "SET client_encoding = SJIS",      "SELECT 2, E'\x95\\', ' secret ', E'\x95\\'",
        "RESET client_encoding",           "SELECT 'a\\b' AS \"\xe5\x90\x8d\", 3",
    };

    enter_pipeline(conn);
    for (size_t i = 0; i < LENGTH(texts); i++)
        SEND(conn, texts[i]);
    CHECK(PQpipelineSync(conn));
    for (size_t i = 0; i <= LENGTH(texts); i++)
        drain(conn);
    finish_pipeline(conn);
}

static void sql_as_a_name(void)
{
    PGconn *conn = connect_to_server();
    const char *names[] = {"SELECT 'secret', 12345", "stmt_7", "7"};

    for (size_t i = 0; i < LENGTH(names); i++) {
        prepare(conn, names[i], "SELECT");
        execute(conn, names[i]);
    }
    PQfinish(conn);
}

static void failed_commit(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TEMP TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    SEND(conn, "INSERT INTO t VALUES (1), (1)");
    drain(conn);
    enter_pipeline(conn);
    SEND(conn, "INSERT INTO t VALUES (1), (1)");
    CHECK(PQpipelineSync(conn) && PQpipelineSync(conn));
    for (int i = 0; i < 3; i++)
        drain(conn);
    finish_pipeline(conn);
}

static void closed_halfway(void)
{
    PGconn *conn = connect_to_server();

    CHECK(PQsendQuery(conn, "SELECT 1; SELECT repeat('x', 20000); SELECT pg_sleep(3)"));
    drop(PQgetResult(conn), PGRES_TUPLES_OK);
    PQfinish(conn);
}

/* The loss shows before any result is taken. */
static void lost_in_a_pipeline(void)
{
    PGconn *conn = connect_to_server();

    prepare(conn, "", "SELECT 1 AS old");
    enter_pipeline(conn);
    CHECK(PQsendPrepare(conn, "", "SELECT pg_terminate_backend(pg_backend_pid())", 0, NULL));
    CHECK(PQsendQueryPrepared(conn, "", 0, NULL, NULL, NULL, 0));
    SEND(conn, "SELECT 1 AS never_run");
    CHECK(PQpipelineSync(conn));
    while (PQconsumeInput(conn))
        wait_for_socket(conn, POLLIN);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(every_kind), SCENARIO(pipeline), SCENARIO(statement_texts), SCENARIO(dialects),
          SCENARIO(time_split), SCENARIO(one_query), SCENARIO(reset), SCENARIO(frozen),
          SCENARIO(forks), SCENARIO(transactions), SCENARIO(dialects_in_a_batch),
          SCENARIO(sql_as_a_name), SCENARIO(failed_commit), SCENARIO(closed_halfway),
          SCENARIO(lost_in_a_pipeline))
