/* Which commands OXIPQ_STATEMENT_CACHE and OXIPQ_PIPELINE_BEGIN answer at once, and how. */

#include "edge_loop.h"
#include "unwaited.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* With the server process stopped, a call that waited for it would never return. */
static void a_chain_needs_no_server(void)
{
    PGconn *conn = connect_and_probe();

    CHECK(!LOCAL_PREPARE(conn, "first", "SELECT 1"));
    CHECK(LOCAL_PREPARE(conn, "second", "SELECT 1") && LOCAL_PREPARE(conn, "Third", "SELECT 1"));
    check_value(run(conn, "second"), "1");

    CHECK_INT(kill(PQbackendPID(conn), SIGSTOP), 0);
    EXEC(conn, "DEALLOCATE first");
    PQclear(CHECK_STATUS(PQclosePrepared(conn, "second"), PGRES_COMMAND_OK));
    EXEC(conn, "BEGIN");
    EXEC(conn, "SAVEPOINT a");
    EXEC(conn, "SAVEPOINT b;DEALLOCATE \"Third\";RELEASE b");
    EXEC(conn, "RELEASE a;SAVEPOINT a");
    PQclear(CHECK_STATUS(PQprepare(conn, "first", "SELECT 1", 0, NULL), PGRES_COMMAND_OK));
    CHECK(PQsendQueryPrepared(conn, "first", 0, NULL, NULL, NULL, 0));
    CHECK_INT(kill(PQbackendPID(conn), SIGCONT), 0);

    EXPECT_VALUE(conn, "1");
    check_value(PQexec(conn, "SELECT string_agg(name, ',') FROM pg_prepared_statements"), "first");
    EXEC(conn, "ROLLBACK TO a");
    CHECK(LOCAL_QUERY(conn, "RELEASE SAVEPOINT a"));
    check_error(PQexec(conn, "RELEASE a"), "3B001");
    PQfinish(conn);
}

static bool is_known(const char *options, const char *sql)
{
    PGconn *conn = connect_with(options);
    bool is_known = LOCAL_PREPARE(conn, "s", sql);

    PQfinish(conn);
    return is_known;
}

static void texts_are_shared_by_connections_of_one_kind(void)
{
    const char *kinds[] = {"", "dbname=template1", "user=other", "options=-cgeqo=off"};

    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < LENGTH(kinds); i++)
            CHECK_INT(is_known(kinds[i], "SELECT 1"), round);
    CHECK(is_known("application_name=other", "SELECT 1"));
    CHECK(!is_known("", "SELECT 1 ") && !is_known("oxipq_statement_cache=0", "SELECT 1"));

    PGconn *conn = connect_to_server();

    for (int i = 0; i < 4; i++)
        CHECK_INT(is_local(conn, PQsendPrepare(conn, "", "SELECT $1", 1, &(Oid){23 + i % 2 * 2})), i / 2);
    PQreset(conn);
    CHECK(LOCAL_PREPARE(conn, "s", "SELECT 1"));
    PQfinish(conn);
}

static void the_oldest_text_is_forgotten(void)
{
    const char *two = "oxipq_statement_cache=2";

    CHECK(!is_known(two, "SELECT 1") && !is_known(two, "SELECT 2") && !is_known(two, "SELECT 3"));
    CHECK(is_known(two, "SELECT 3") && is_known(two, "SELECT 2") && !is_known(two, "SELECT 1"));
}

static void each_setting_covers_its_own(void)
{
    for (int caches = 0; caches < 2; caches++) {
        PGconn *conn = connect_with(caches ? "oxipq_pipeline_begin=0" : "oxipq_statement_cache=0");

        teach(conn, "SELECT 1");
        /* No probe has told a savepoint's peer from Pgpool-II yet. */
        EXEC(conn, "BEGIN; SELECT");
        CHECK(!LOCAL_QUERY(conn, "SAVEPOINT a"));
        EXEC(conn, "COMMIT");
        CHECK_INT(LOCAL_QUERY(conn, "BEGIN") + LOCAL_QUERY(conn, "COMMIT"), 0);
        EXEC(conn, "BEGIN; PREPARE p AS SELECT; PREPARE q AS SELECT");
        CHECK_INT(LOCAL_QUERY(conn, "SAVEPOINT a"), !caches);
        EXEC(conn, "DEALLOCATE ALL");
        for (int i = 0; i < 2; i++) {
            CHECK_INT(LOCAL_PREPARE(conn, "s", "SELECT 1"), caches);
            check_value(run(conn, "s"), "1");
            CHECK_INT(LOCAL_QUERY(conn, i ? "DEALLOCATE s;RELEASE a" : "DEALLOCATE s"), caches && !i);
        }
        EXEC(conn, "COMMIT");
        CHECK_INT(LOCAL_QUERY(conn, "BEGIN"), !caches);
        PQfinish(conn);
    }
}

static void a_long_run_of_commands(void)
{
    PGconn *conn = connect_to_server();
    int waits = 0;

    teach(conn, "SELECT 1");
    for (int i = 0; i < 3000; i++) {
        char name[16];

        snprintf(name, sizeof name, "s%d", i);
        waits += !LOCAL_PREPARE(conn, name, "SELECT 1");
    }
    CHECK(waits < 30);
    check_value(PQexec(conn, "SELECT count(*) FROM pg_prepared_statements"), "3000");
    PQfinish(conn);
}

/* The scenarios from here on are compared with stock. */

/* A probe would drop the unnamed statement. */
static void no_probe_follows_a_pipeline(void)
{
    PGconn *conn = connect_to_server();

    enter_pipeline(conn);
    CHECK(PQsendPrepare(conn, "", "SELECT 1", 0, NULL) && PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    check_value(run(conn, ""), "1");
    for (int i = 0; i < 2; i++)
        CHECK(!LOCAL_PREPARE(conn, "", "SELECT 1"));
    PQfinish(conn);
}

static void show(PGconn *conn, const char *sql)
{
    print_string("sql", sql);
    CHECK(PQsendQuery(conn, sql));
    SHOW_INT(PQsetSingleRowMode(conn));
    for (PGresult *result; (result = PQgetResult(conn));) {
        print_and_clear(result);
        SHOW_INT(PQtransactionStatus(conn));
    }
    SHOW_INT(PQtransactionStatus(conn));
}

static void show_prepare(PGconn *conn, const char *name, const char *sql)
{
    print_and_clear(PQprepare(conn, name, sql, 0, NULL));
}

static void a_name_in_use_is_refused_at_once(void)
{
    const char *takers[] = {
        "PREPARE taken AS SELECT 2",
        "SELECT; PREPARE taken AS SELECT 2",
        "DO $$BEGIN EXECUTE 'PREPARE taken AS SELECT 2'; END$$",
    };
    char longer[] = "a123456789b123456789c123456789d123456789e123456789f123456789g12_one";
    PGconn *conn = connect_to_server();

    teach(conn, "SELECT 1");
    for (size_t i = 0; i < LENGTH(takers); i++) {
        EXEC(conn, takers[i]);
        check_error(PQprepare(conn, "taken", "SELECT 1", 0, NULL), "42P05");
        EXEC(conn, "DISCARD ALL");
    }
    enter_pipeline(conn);
    CHECK(PQsendPrepare(conn, "taken", "SELECT 2", 0, NULL) && PQpipelineSync(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    EXPECT_SYNC(conn);
    CHECK(PQexitPipelineMode(conn));
    check_error(PQprepare(conn, "taken", "SELECT 1", 0, NULL), "42P05");
    EXEC(conn, "DEALLOCATE ALL");
    show_prepare(conn, longer, "SELECT 1");
    strcpy(strchr(longer, '_'), "_two");
    check_error(PQprepare(conn, longer, "SELECT 1", 0, NULL), "42P05");
    PQfinish(conn);
}

/* A statement outlives the error that ends the block which has made it. */
static void a_block_that_fails_may_take_a_name(void)
{
    PGconn *conn = connect_to_server();

    teach(conn, "SELECT 1");
    check_error(PQexec(conn, "DO $$BEGIN EXECUTE 'PREPARE taken AS SELECT 2'; RAISE 'no'; END$$"), "P0001");
    check_error(PQprepare(conn, "taken", "SELECT 1", 0, NULL), "42P05");
    PQfinish(conn);
}

/* The server refuses such a text before it drops the unnamed statement, which a Bind would then run. */
static void a_text_that_is_invalid_in_a_new_encoding(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(PQsetClientEncoding(conn, "LATIN1"), 0);
    teach(conn, "SELECT '\xe9'");
    CHECK_INT(PQsetClientEncoding(conn, "UTF8"), 0);
    show_prepare(conn, "", "SELECT 'older'");
    check_error(PQprepare(conn, "", "SELECT '\xe9'", 0, NULL), "22021");
    PQfinish(conn);
}

static void what_does_not_exist_is_refused_at_once(void)
{
    const char *scripts[][5] = {
        {"DEALLOCATE none"},
        {"DEALLOCATE s; DEALLOCATE s"},
        {"DEALLOCATE \"S\""},
        {"DEALLOCATE ALL", "DEALLOCATE s"},
        {"DISCARD ALL", "DEALLOCATE s"},
        {"SELECT; DEALLOCATE s", "DEALLOCATE s"},
        {"SAVEPOINT a"},
        {"BEGIN", "RELEASE a"},
        {"BEGIN", "SAVEPOINT a; SAVEPOINT b", "RELEASE a", "RELEASE b"},
        {"BEGIN", "SAVEPOINT a; SAVEPOINT b", "ROLLBACK TO a", "RELEASE b"},
        {"BEGIN", "SAVEPOINT a; SAVEPOINT b", "SELECT; ROLLBACK WORK TO a", "RELEASE b"},
        {"BEGIN", "SAVEPOINT a; SAVEPOINT a", "RELEASE a", "RELEASE A", "RELEASE a"},
        {"BEGIN", "SAVEPOINT a", "COMMIT AND CHAIN", "RELEASE a"},
        {"BEGIN", "SAVEPOINT a", "INSERT INTO late VALUES (1), (1); COMMIT", "BEGIN", "RELEASE a"},
        {"BEGIN", "SAVEPOINT a", "SELECT 1/0", "RELEASE a", "DEALLOCATE s"},
        {"BEGIN", "SAVEPOINT a /* \xff */"},
        {"BEGIN", "SAVEPOINT a123456789b123456789c123456789d123456789e123456789f123456789g123"},
    };
    PGconn *conn = connect_and_probe();

    EXEC(conn, "SET client_min_messages = notice");
    for (size_t i = 0; i < LENGTH(scripts); i++) {
        EXEC(conn, "CREATE TEMP TABLE late (n int UNIQUE INITIALLY DEFERRED)");
        show_prepare(conn, "s", "SELECT 1");
        for (size_t j = 0; j < LENGTH(scripts[i]) && scripts[i][j]; j++)
            show(conn, scripts[i][j]);
        show(conn, "ROLLBACK");
        EXEC(conn, "DISCARD ALL");
    }
    EXEC(conn, "BEGIN");
    print_and_clear(PQexecParams(conn, "SAVEPOINT a", 0, NULL, NULL, NULL, NULL, 0));
    print_and_clear(PQexecParams(conn, "SAVEPOINT b;RELEASE b", 0, NULL, NULL, NULL, NULL, 0));
    show_prepare(conn, "s", "SELECT 1");
    PQfinish(conn);
}

static void every_key_word_as_a_name(void)
{
    PGconn *conn = connect_to_server();
    PGresult *words = CHECK_STATUS(PQexec(conn, "SELECT 'SAVEPOINT ' || word, catcode IN ('R', 'T')"
                                                " FROM pg_get_keywords()"), PGRES_TUPLES_OK);

    for (int i = 0; i < PQntuples(words); i++) {
        bool is_reserved = *PQgetvalue(words, i, 1) == 't';

        if (PQtransactionStatus(conn) != PQTRANS_INTRANS)
            EXEC(conn, i ? "ROLLBACK; BEGIN" : "BEGIN");
        PQclear(CHECK_STATUS(PQexec(conn, PQgetvalue(words, i, 0)),
                             is_reserved ? PGRES_FATAL_ERROR : PGRES_COMMAND_OK));
    }
    PQclear(words);
    PQfinish(conn);
}

static void a_notice_comes_in_its_call(void)
{
    PGconn *conn = connect_to_server();

    for (int i = 0; i < 2; i++)
        show_prepare(conn, "", "SELECT 1 AS a123456789b123456789c123456789d123456789e123456789f123456789g123");
    PQfinish(conn);
}

/* Edge-triggered loops, of which one waits for the socket before it asks PQisBusy(). */
static void event_loops(void)
{
    const char *texts[] = {"BEGIN", "SAVEPOINT a", NULL, "EXECUTE s", "SAVEPOINT b;DEALLOCATE s;RELEASE b",
                           "RELEASE a", "COMMIT", NULL, "DEALLOCATE s"};
    PGconn *conn = connect_and_probe();
    int loop = edge_triggered_loop(conn);

    for (size_t i = 0; i < 100 * LENGTH(texts); i++) {
        const char *text = texts[i % LENGTH(texts)];

        CHECK(text ? PQsendQuery(conn, text) : PQsendPrepare(conn, "s", "SELECT 1", 0, NULL));
        CHECK_INT(PQflush(conn), 0);
        print_results_in_loop(conn, loop, i % 4 < 2);
    }
    PQfinish(conn);
}

static void a_lost_connection_shows_at_once(void)
{
    for (int is_reply_unread = 0; is_reply_unread < 2; is_reply_unread++) {
        PGconn *conn = connect_to_server();

        teach(conn, "SELECT 1");
        if (is_reply_unread)
            LOCAL_PREPARE(conn, "first", "SELECT 1");
        CHECK_INT(kill(PQbackendPID(conn), SIGTERM), 0);
        CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLRDHUP, 0}, 1, -1), 1);
        PQclear(CHECK_STATUS(PQprepare(conn, "s", "SELECT 1", 0, NULL), PGRES_FATAL_ERROR));
        CHECK_INT(PQstatus(conn), CONNECTION_BAD);
        PQfinish(conn);
    }
}

/* As PDO does it. The last reply is never waited for. */
static void query_like_pdo(PGconn *conn, const char *name)
{
    char sql[64];

    LOCAL_PREPARE(conn, name, "SELECT 1");
    check_value(run(conn, name), "1");
    snprintf(sql, sizeof sql, "DEALLOCATE %s", name);
    EXEC(conn, sql);
}

static void await_child(pid_t child)
{
    int status;

    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void processes_take_turns(void)
{
    for (int parent_goes_first = 0; parent_goes_first < 2; parent_goes_first++) {
        PGconn *conn = connect_to_server();
        int go[2];

        query_like_pdo(conn, "before");
        query_like_pdo(conn, "before");
        CHECK(pipe(go) == 0 && fflush(stdout) == 0);
        pid_t child = fork();
        if (child == 0) {
            CHECK_INT(read(go[0], &(char){0}, 1), 1);
            query_like_pdo(conn, "childs");
            LOCAL_PREPARE(conn, "left", "SELECT 1");
            LOCAL_PREPARE(conn, "left too", "SELECT 1");
            _exit(0);
        }
        if (parent_goes_first)
            query_like_pdo(conn, "parents");
        CHECK_INT(write(go[1], "", 1), 1);
        await_child(child);
        CHECK(PQconsumeInput(conn));
        check_error(PQprepare(conn, "left", "SELECT 1", 0, NULL), "42P05");
        check_value(run(conn, "left too"), "1");
        PQfinish(conn);
    }
}

/* The hidden reply might hold an error that the parent's COMMIT has to report. */
static void no_turns_inside_a_transaction(void)
{
    PGconn *conn = connect_and_probe();

    EXEC(conn, "BEGIN; SELECT");
    CHECK(LOCAL_QUERY(conn, "SAVEPOINT a"));
    pid_t child = fork();
    if (child == 0) {
        check_value(PQexec(conn, "SELECT 1"), "1");
        _exit(0);
    }
    await_child(child);
    PGresult *commit = PQexec(conn, "COMMIT");

    CHECK_INT(PQresultStatus(commit), PGRES_FATAL_ERROR);
    PQclear(commit);
    CHECK_CONTAINS(PQerrorMessage(conn), "fork");
    PQfinish(conn);
}

/* A child knows the texts that its parent knew. */
static void a_child_connects(void)
{
    is_known("", "SELECT 1");
    pid_t child = fork();
    if (child == 0)
        _exit(!is_known("", "SELECT 1"));
    await_child(child);
}

/* The server must be able to send its last reply. The signal that lets it go on comes late. */
static void finish_at_once(void)
{
    PGconn *conn = connect_to_server(), *observer = connect_to_server();
    pid_t backend = PQbackendPID(conn);

    LOCAL_PREPARE(conn, "s", "SELECT 1");
    CHECK_INT(kill(backend, SIGSTOP), 0);
    CHECK(LOCAL_QUERY(conn, "DEALLOCATE s"));
    pid_t child = fork();
    if (child == 0) {
        close(PQsocket(conn));
        usleep(20000);
        _exit(kill(backend, SIGCONT));
    }
    PQfinish(conn);
    await_child(child);
    while (kill(backend, 0) == 0)
        EXEC(observer, "SELECT pg_sleep(0.005)");
    PQfinish(observer);
}

static void the_pool_keeps_a_backend_that_owes_a_reply(void)
{
    PGconn *conn = connect_to_server();
    pid_t backend = PQbackendPID(conn);

    for (int request = 0; request < 3; request++) {
        CHECK_INT(LOCAL_PREPARE(conn, "s", "SELECT count(*) FROM pg_prepared_statements"), request > 0);
        check_value(run(conn, "s"), "1");
        CHECK_INT(kill(backend, SIGSTOP), 0);
        CHECK(LOCAL_QUERY(conn, "DEALLOCATE s"));
        PQfinish(conn);
        CHECK_INT(kill(backend, SIGCONT), 0);
        conn = connect_to_server();
        CHECK_INT(PQbackendPID(conn), backend);
    }
    PQfinish(conn);
}

static void three_requests(void)
{
    for (int request = 0; request < 3; request++)
        CHECK_INT(is_known("", "SELECT 1"), request > 0);
}

/* What PDO and psqlODBC send, with no BEGIN that could be answered here. */
static void drivers_commands(void)
{
    PGconn *conn = connect_to_server();

    for (int i = 0; i < 2; i++)
        query_like_pdo(conn, "pdo_stmt_00000001");
    EXEC(conn, "BEGIN; SELECT");
    EXEC(conn, "SAVEPOINT _EXEC_SVP_0x1");
    show_prepare(conn, "_PLAN0x2", "SELECT 1");
    print_and_clear(PQdescribePrepared(conn, "_PLAN0x2"));
    show(conn, "SAVEPOINT _per_query_svp_;DEALLOCATE \"_PLAN0x2\";RELEASE _per_query_svp_");
    show(conn, "RELEASE _EXEC_SVP_0x1;SAVEPOINT _EXEC_SVP_0x1");
    show_prepare(conn, "s", "SELECT 1");
    print_and_clear(PQclosePrepared(conn, "s"));
    show(conn, "COMMIT");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(a_chain_needs_no_server), SCENARIO(texts_are_shared_by_connections_of_one_kind),
          SCENARIO(the_oldest_text_is_forgotten), SCENARIO(each_setting_covers_its_own),
          SCENARIO(a_long_run_of_commands), SCENARIO(a_name_in_use_is_refused_at_once),
          SCENARIO(what_does_not_exist_is_refused_at_once), SCENARIO(every_key_word_as_a_name),
          SCENARIO(a_notice_comes_in_its_call), SCENARIO(event_loops),
          SCENARIO(a_lost_connection_shows_at_once), SCENARIO(processes_take_turns),
          SCENARIO(a_child_connects), SCENARIO(finish_at_once), SCENARIO(drivers_commands),
          SCENARIO(the_pool_keeps_a_backend_that_owes_a_reply),
          SCENARIO(no_turns_inside_a_transaction), SCENARIO(a_block_that_fails_may_take_a_name),
          SCENARIO(a_text_that_is_invalid_in_a_new_encoding), SCENARIO(no_probe_follows_a_pipeline),
          SCENARIO(three_requests))
