/*
 * Commands that fail after the caller was told that they had succeeded. With the argument "slow", the
 * error has been read before the next command is sent.
 */

#include "unwaited.h"

#include <poll.h>

#define LOOKUP "SELECT a FROM fickle"
/* The test's proxy turns this comment into a syntax error. */
#define SPOILT " /*spoilt*/"

static PGconn *conn, *other;

static void let_the_error_arrive(void)
{
    if (strcmp(argument(0), "slow") != 0)
        return;
    wait_for_backend(conn, "ClientRead", other);
    while (poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 20) == 1)
        CHECK(PQconsumeInput(conn) && !PQisBusy(conn));
}

static void set_up(void)
{
    conn = connect_and_probe();
    other = connect_to_server();
    EXEC(other, "SET client_min_messages = warning; DROP TABLE IF EXISTS fickle, work;"
                "CREATE TABLE work (n int)");
}

static void tear_down(const char *committed)
{
    check_value(PQexec(other, "SELECT coalesce(string_agg(n::text, ','), '') FROM work"), committed);
    PQfinish(conn);
    PQfinish(other);
}

static void create_table(void)
{
    EXEC(other, "CREATE TABLE fickle AS SELECT 7 AS a");
}

static void know_a_bad_text(void)
{
    create_table();
    teach(conn, LOOKUP);
    EXEC(other, "DROP TABLE fickle");
}

static void prepare_in_vain(const char *name)
{
    CHECK(LOCAL_PREPARE(conn, name, LOOKUP));
    let_the_error_arrive();
}

/* The error is the one that PQprepare() would have given, down to the line that it quotes. */
static void check_parse_error(PGresult *result)
{
    const char *message = "ERROR:  relation \"fickle\" does not exist\n"
                          "LINE 1: " LOOKUP "\n"
                          "                      ^\n";

    CHECK_STR(PQresultErrorMessage(result), message);
    CHECK_STR(PQerrorMessage(conn), message);
    check_error(result, "42P01");
}

static PGresult *use(int way)
{
    return way == 0   ? run(conn, "s")
           : way == 1 ? PQdescribePrepared(conn, "s")
           : way == 2 ? PQexec(conn, "EXECUTE s")
                      : PQexec(conn, "DEALLOCATE s");
}

static void the_next_use_gets_the_error(void)
{
    set_up();
    for (int way = 0; way < 4; way++) {
        know_a_bad_text();
        prepare_in_vain("s");
        if (way % 2)
            check_value(PQexec(conn, "SELECT 1"), "1");
        check_parse_error(use(way));
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
        /* The text is no longer known. */
        check_parse_error(PQprepare(conn, "another", LOOKUP, 0, NULL));
        LOCAL_CLOSE(conn, "s");
    }
    know_a_bad_text();
    prepare_in_vain("");
    check_parse_error(run(conn, ""));
    PQclear(PQexecParams(conn, "SELECT 2", 0, NULL, NULL, NULL, NULL, 0));
    check_value(run(conn, ""), "2");
    tear_down("");
}

static void a_use_in_a_pipeline(void)
{
    set_up();
    know_a_bad_text();
    prepare_in_vain("s");
    enter_pipeline(conn);
    CHECK(PQsendQueryPrepared(conn, "s", 0, NULL, NULL, NULL, 0));
    SEND(conn, "INSERT INTO work VALUES (1)");
    CHECK(PQpipelineSync(conn));
    CHECK(PQsendPrepare(conn, "s", "SELECT 3", 0, NULL));
    CHECK(PQsendQueryPrepared(conn, "s", 0, NULL, NULL, NULL, 0) && PQpipelineSync(conn));
    check_parse_error(PQgetResult(conn));
    EXPECT_NULL(conn);
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_VALUE(conn, "3");
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    check_value(run(conn, "s"), "3");
    tear_down("");
}

/* Drivers keep a statement for as long as the connection, and would never prepare it again. */
static void the_statement_works_once_the_cause_is_gone(void)
{
    set_up();
    for (int way = 0; way < 3; way++) {
        know_a_bad_text();
        prepare_in_vain("s");
        check_parse_error(run(conn, "s"));
        check_error(run(conn, "s"), "42P01");
        create_table();
        PQclear(CHECK_STATUS(use(way), way == 1 ? PGRES_COMMAND_OK : PGRES_TUPLES_OK));
        check_value(run(conn, "s"), "7");
        EXEC(conn, "DEALLOCATE s");
        check_error(run(conn, "s"), "26000");
        EXEC(other, "DROP TABLE fickle");
    }
    tear_down("");
}

/* PDO deallocates whatever it believes to be prepared, and ignores the result. */
static void deallocating_it_leaves_the_transaction_alone(void)
{
    set_up();
    know_a_bad_text();
    EXEC(conn, "BEGIN");
    EXEC(conn, "INSERT INTO work VALUES (1)");
    EXEC(conn, "SAVEPOINT a");
    prepare_in_vain("s");
    check_parse_error(run(conn, "s"));
    EXEC(conn, "ROLLBACK TO a");
    EXEC(conn, "DEALLOCATE s");
    EXEC(conn, "COMMIT");
    tear_down("1");
}

static void fail_a_transaction(void)
{
    know_a_bad_text();
    EXEC(conn, "BEGIN");
    EXEC(conn, "INSERT INTO work VALUES (1)");
    prepare_in_vain("s");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
}

static void in_a_transaction_the_next_command_gets_it(void)
{
    const char *texts[] = {"SELECT 1", "SAVEPOINT a", "", "SELEC", "COPY work FROM STDIN"};

    set_up();
    for (size_t i = 0; i < LENGTH(texts) + 2; i++) {
        fail_a_transaction();
        check_parse_error(i < LENGTH(texts)    ? PQexec(conn, texts[i])
                          : i == LENGTH(texts) ? PQclosePortal(conn, "")
                                               : PQfn(conn, 2026, &(int){0}, &(int){0}, 1, NULL, 0));
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
        check_error(PQexec(conn, "SELECT 1"), "25P02");
        EXEC(conn, "ROLLBACK");
        LOCAL_CLOSE(conn, "s");
    }
    fail_a_transaction();
    EXEC(conn, "ROLLBACK");
    check_value(PQexec(conn, "SELECT 1"), "1");
    check_parse_error(run(conn, "s"));
    tear_down("");
}

static void a_commit_never_reports_success(void)
{
    const char *texts[] = {"COMMIT", "end", "COMMIT AND CHAIN", "PREPARE TRANSACTION 'x'",
                           "COMMIT; INSERT INTO work VALUES (2)"};

    set_up();
    LOCAL_PREPARE(conn, "commit", "COMMIT");
    for (size_t i = 0; i < 2 * (LENGTH(texts) + 1); i++) {
        fail_a_transaction();
        /* The error may have gone to a command whose result nobody looks at. */
        if (i % 2)
            PQclear(PQexec(conn, "SELECT 1"));
        check_parse_error(i / 2 < LENGTH(texts) ? PQexec(conn, texts[i / 2]) : run(conn, "commit"));
        EXEC(conn, "ROLLBACK");
        LOCAL_CLOSE(conn, "s");
    }

    fail_a_transaction();
    enter_pipeline(conn);
    CHECK(PQsendQueryPrepared(conn, "commit", 0, NULL, NULL, NULL, 0));
    SEND(conn, "INSERT INTO work VALUES (3)");
    CHECK(PQpipelineSync(conn));
    check_parse_error(PQgetResult(conn));
    EXPECT_NULL(conn);
    EXPECT_ONLY(conn, PGRES_PIPELINE_ABORTED);
    EXPECT_SYNC(conn);
    tear_down("");
}

/* A Parse takes locks, so it can time out or be cancelled. */
static void a_parse_waits_for_a_lock(void)
{
    set_up();
    create_table();
    for (int is_cancelled = 0; is_cancelled < 2; is_cancelled++) {
        PGconn *holder = connect_to_server();

        teach(conn, LOOKUP);
        EXEC(conn, is_cancelled ? "RESET lock_timeout" : "SET lock_timeout = 20");
        EXEC(holder, "BEGIN; LOCK fickle");
        CHECK(LOCAL_PREPARE(conn, "s", LOOKUP));
        CHECK(PQsendQueryPrepared(conn, "s", 0, NULL, NULL, NULL, 0));
        if (is_cancelled) {
            wait_for_backend(conn, "relation", other);
            CHECK(PQrequestCancel(conn));
        }
        EXPECT_ERROR(conn, is_cancelled ? "57014" : "55P03");
        EXEC(holder, "COMMIT");
        PQfinish(holder);
        check_value(run(conn, "s"), "7");
        CHECK(LOCAL_CLOSE(conn, "s"));
    }
    tear_down("");
}

/* Nothing tells the library of a name that a function has taken. */
static void a_function_has_taken_the_name(void)
{
    set_up();
    EXEC(conn, "CREATE FUNCTION pg_temp.take() RETURNS void LANGUAGE plpgsql"
               "  AS $$BEGIN EXECUTE 'PREPARE s AS SELECT 2'; END$$; SELECT pg_temp.take()");
    teach(conn, "SELECT 1");
    CHECK(LOCAL_PREPARE(conn, "s", "SELECT 1"));
    let_the_error_arrive();
    check_error(run(conn, "s"), "42P05");
    check_value(run(conn, "s"), "1");
    tear_down("");
}

/* The scenarios from here on need the proxy. */

/* After an error psqlODBC rolls back to its one savepoint, and lets the program go on to commit. */
static void an_older_savepoint_is_never_rolled_back_to(void)
{
    set_up();
    LOCAL_PREPARE(conn, "undo", "ROLLBACK TO a");
    for (int i = 0; i < 4; i++) {
        EXEC(conn, "BEGIN");
        EXEC(conn, "SAVEPOINT a");
        EXEC(conn, "INSERT INTO work VALUES (1)");
        CHECK(LOCAL_QUERY(conn, "RELEASE a;SAVEPOINT a" SPOILT));
        let_the_error_arrive();
        if (i % 2)
            check_error(PQexec(conn, "INSERT INTO work VALUES (2)"), "42601");
        check_error(i / 2 ? run(conn, "undo") : PQexec(conn, "ROLLBACK TO a"), "42601");
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
        check_error(PQexec(conn, "COMMIT"), "42601");
        CHECK_INT(PQtransactionStatus(conn), PQTRANS_IDLE);
    }
    tear_down("");
}

static void a_failed_release_fails_the_commit(void)
{
    set_up();
    EXEC(conn, "BEGIN");
    EXEC(conn, "SAVEPOINT a");
    EXEC(conn, "INSERT INTO work VALUES (1)");
    CHECK(LOCAL_QUERY(conn, "RELEASE a" SPOILT));
    let_the_error_arrive();
    check_error(PQexec(conn, "COMMIT"), "42601");
    tear_down("");
}

static void an_older_statement_is_never_run(void)
{
    set_up();
    teach(conn, "SELECT 1");
    LOCAL_PREPARE(conn, "s", "INSERT INTO work VALUES (1)");
    CHECK(LOCAL_QUERY(conn, "DEALLOCATE s" SPOILT));
    let_the_error_arrive();
    PGresult *prepared = PQprepare(conn, "s", "SELECT 1", 0, NULL);

    if (PQresultStatus(prepared) == PGRES_COMMAND_OK) {
        PQclear(prepared);
        check_error(run(conn, "s"), "42P05");
        check_value(run(conn, "s"), "1");
    } else {
        check_error(prepared, "42P05");
    }
    tear_down("");
}

/* The guard still comes before the first command that could change anything. */
static void a_chain_behind_a_failed_begin(void)
{
    set_up();
    teach(conn, "INSERT INTO work VALUES (1)");
    CHECK(LOCAL_QUERY(conn, "BEGIN" SPOILT));
    let_the_error_arrive();
    PGresult *result = PQexec(conn, "SAVEPOINT a");

    if (PQresultStatus(result) == PGRES_COMMAND_OK) {
        PQclear(result);
        result = PQprepare(conn, "s", "INSERT INTO work VALUES (1)", 0, NULL);
    }
    if (PQresultStatus(result) == PGRES_COMMAND_OK) {
        PQclear(result);
        result = run(conn, "s");
    }
    check_error(result, "42601");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INERROR);
    check_error(PQexec(conn, "INSERT INTO work VALUES (2)"), "25P02");
    EXEC(conn, "ROLLBACK");
    check_value(PQexec(conn, "SELECT 1"), "1");
    tear_down("");
}

SCENARIOS(SCENARIO(the_next_use_gets_the_error), SCENARIO(a_use_in_a_pipeline),
          SCENARIO(the_statement_works_once_the_cause_is_gone),
          SCENARIO(deallocating_it_leaves_the_transaction_alone),
          SCENARIO(in_a_transaction_the_next_command_gets_it),
          SCENARIO(a_commit_never_reports_success), SCENARIO(a_parse_waits_for_a_lock),
          SCENARIO(an_older_savepoint_is_never_rolled_back_to),
          SCENARIO(a_failed_release_fails_the_commit), SCENARIO(an_older_statement_is_never_run),
          SCENARIO(a_chain_behind_a_failed_begin), SCENARIO(a_function_has_taken_the_name))
