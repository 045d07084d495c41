/* A connection that a fork has copied. Each process gets its own reply, or an error that says why. */

#include "support/pipeline.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void Work(PGconn *conn);

static void await_child(pid_t child)
{
    int status;

    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);
}

static void in_a_child(Work *work, PGconn *conn)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        work(conn);
        _exit(0);
    }
    await_child(child);
}

static void check_value(PGresult *result, const char *expected)
{
    CHECK_STR(PQgetvalue(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 0), expected);
    PQclear(result);
}

static void ask(PGconn *conn)
{
    check_value(PQexec(conn, "SELECT 'own'"), "own");
}

static void check_blames_the_fork(PGconn *conn, PGresult *result)
{
    CHECK_INT(PQresultStatus(result), PGRES_FATAL_ERROR);
    PQclear(result);
    CHECK_CONTAINS(PQerrorMessage(conn), "this connection since a fork");
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
}

static void is_refused(PGconn *conn)
{
    check_blames_the_fork(conn, PQexec(conn, "SELECT 'refused'"));
}

static void send_and_leave(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "SELECT 'for the child'"));
    wait_for_socket(conn, POLLIN);
}

static void read_a_part_and_leave(PGconn *conn)
{
    SEND(conn, "SELECT repeat('x', 100) FROM generate_series(1, 100000)");
    CHECK(PQsetSingleRowMode(conn));
    PQclear(NEXT(conn, PGRES_SINGLE_TUPLE));
}

static void begin_a_copy_and_leave(PGconn *conn)
{
    PQclear(CHECK_STATUS(PQexec(conn, "CREATE TEMP TABLE t (a int); COPY t FROM STDIN"), PGRES_COPY_IN));
}

static void send_a_pipeline_and_leave(PGconn *conn)
{
    enter_pipeline(conn);
    for (int i = 0; i < 2; i++) {
        SEND(conn, "SELECT 'for the child'");
        CHECK(i == 0 ? PQpipelineSync(conn) : PQflush(conn) == 0);
    }
    PQclear(NEXT(conn, PGRES_TUPLES_OK));
}

static void child_leaves_a_command(void)
{
    Work *ways[] = {send_and_leave, read_a_part_and_leave, begin_a_copy_and_leave,
                    send_a_pipeline_and_leave, PQfinish};

    for (size_t i = 0; i < LENGTH(ways); i++) {
        PGconn *conn = connect_to_server();

        in_a_child(ways[i], conn);
        is_refused(conn);
        PQreset(conn);
        ask(conn);
        PQfinish(conn);
    }
}

static void take_the_reply(PGconn *conn)
{
    check_value(PQgetResult(conn), "for the parent");
    EXPECT_NULL(conn);
    ask(conn);
}

/* Stock's parent would wait for ever. */
static void child_finishes_the_command(void)
{
    PGconn *conn = connect_to_server();

    CHECK(PQsendQuery(conn, "SELECT 'for the parent'"));
    in_a_child(take_the_reply, conn);
    check_blames_the_fork(conn, PQgetResult(conn));
    PQfinish(conn);
}

/* The process that came second writes nothing, not even when it closes its copy. */
static void loser_leaves_the_winner_alone(void)
{
    for (int tries = 0; tries < 2; tries++) {
        PGconn *conn = connect_to_server();
        int gate[2];
        char byte;

        CHECK_INT(pipe(gate), 0);
        pid_t child = fork();
        if (child == 0) {
            CHECK_INT(read(gate[0], &byte, 1), 1);
            if (tries)
                is_refused(conn);
            PQfinish(conn);
            _exit(0);
        }
        CHECK(PQsendQuery(conn, "SELECT 'for the parent'"));
        CHECK_INT(write(gate[1], "", 1), 1);
        await_child(child);
        take_the_reply(conn);
        PQfinish(conn);
    }
}

/* Whatever the timing, a row is the process's own. */
static void race(PGconn *conn)
{
    char sql[40], own[16];

    snprintf(own, sizeof own, "%d", getpid());
    snprintf(sql, sizeof sql, "SELECT %s", own);
    for (int i = 0; i < 200; i++) {
        PGresult *result = PQexec(conn, sql);

        if (PQresultStatus(result) != PGRES_TUPLES_OK) {
            check_blames_the_fork(conn, result);
            break;
        }
        check_value(result, own);
    }
}

static void both_at_once(void)
{
    for (int round = 0; round < 20; round++) {
        PGconn *conn = connect_to_server();
        pid_t child = fork();

        alarm(20);
        race(conn);
        if (child == 0)
            _exit(0);
        await_child(child);
        PQfinish(conn);
    }
}

/* As Rails does, so that closing the copy cannot end the parent's session. */
static void discard(PGconn *conn)
{
    CHECK(dup2(open("/dev/null", O_RDWR), PQsocket(conn)) >= 0);
    PQfinish(conn);
}

static void look_for_input(PGconn *conn)
{
    CHECK(PQconsumeInput(conn) && !PQnotifies(conn));
}

static void use_others(PGconn *conn)
{
    for (int i = 0; i < 3; i++) {
        conn = connect_to_server();
        send_and_leave(conn);
    }
}

static void child_moves_no_byte(void)
{
    Work *ways[] = {discard, look_for_input, use_others};
    PGconn *conn = connect_to_server();

    for (size_t i = 0; i < LENGTH(ways); i++) {
        in_a_child(ways[i], conn);
        ask(conn);

        PGconn *later = connect_to_server();
        ask(later);
        PQfinish(later);
    }
    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    CHECK(PQstatus(conn) == CONNECTION_BAD && !strstr(PQerrorMessage(conn), "fork"));
    PQfinish(conn);
}

static void ask_in_a_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 'own'");
    CHECK(PQpipelineSync(conn));
    EXPECT_VALUE(conn, "own");
    EXPECT_SYNC(conn);
}

static void ask_for_no_null(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "SELECT 'own'"));
    check_value(PQgetResult(conn), "own");
}

static void ask_in_a_transaction(PGconn *conn)
{
    EXEC(conn, "BEGIN");
    CHECK(lo_creat(conn, 0) != InvalidOid);
    EXEC(conn, "ROLLBACK");
}

static void take_turns(void)
{
    Work *ways[] = {ask, ask_in_a_pipeline, ask_for_no_null, ask_in_a_transaction};
    PGconn *conn = connect_to_server();

    for (size_t i = 0; i < 2 * LENGTH(ways); i++) {
        in_a_child(ways[i % LENGTH(ways)], conn);
        ask(conn);
    }
    PQfinish(conn);
}

static void put_a_row(PGconn *conn)
{
    CHECK(PQputCopyData(conn, "1\n", 2) == 1 && PQflush(conn) == 0);
}

static void end_the_copy(PGconn *conn)
{
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    EXPECT(conn, PGRES_COMMAND_OK);
}

static PGconn *begin_two_copies(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE TEMP TABLE first (a int); CREATE TEMP TABLE second (a int)");
    PQclear(CHECK_STATUS(PQexec(conn, "COPY first FROM STDIN; COPY second FROM STDIN"), PGRES_COPY_IN));
    return conn;
}

static void take_turns_in_a_copy(void)
{
    PGconn *conn = begin_two_copies();

    for (int i = 0; i < 2; i++) {
        in_a_child(put_a_row, conn);
        put_a_row(conn);
    }
    end_the_copy(conn);
    PQfinish(conn);
}

static void begin_the_next_copy(PGconn *conn)
{
    end_the_copy(conn);
    PQclear(NEXT(conn, PGRES_COPY_IN));
}

/* On stock, the parent's row would go into the other table. */
static void child_begins_another_copy(void)
{
    PGconn *conn = begin_two_copies();

    in_a_child(begin_the_next_copy, conn);
    CHECK(PQputCopyData(conn, "1\n", 2) == 1 && PQflush(conn) == -1);
    check_blames_the_fork(conn, PQgetResult(conn));
    PQfinish(conn);
}

/* The child has moved the keys on, so its parent cannot follow. */
static void take_turns_encrypted(void)
{
    PGconn *conn = connect_to_server();

    in_a_child(ask, conn);
    is_refused(conn);
    PQfinish(conn);
}

/* The child is number 1 in its namespace. A raw clone runs no fork handlers. */
static void in_a_new_namespace(Work *work, PGconn *conn)
{
    pid_t child = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);

    CHECK(child >= 0);
    if (child == 0) {
        CHECK_INT(getpid(), 1);
        work(conn);
        _exit(0);
    }
    await_child(child);
}

static void connect_and_clone(PGconn *conn)
{
    conn = connect_to_server();
    in_a_new_namespace(send_and_leave, conn);
    is_refused(conn);
    PQfinish(conn);
}

static void same_pid(void)
{
    CHECK(geteuid() == 0 || unshare(CLONE_NEWUSER) == 0);
    in_a_new_namespace(connect_and_clone, NULL);
}

/* The argument is how many. */
static void queries(void)
{
    PGconn *conn = connect_to_server();

    for (long i = 0; i < number_argument(0); i++)
        ask(conn);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(child_leaves_a_command), SCENARIO(child_finishes_the_command),
          SCENARIO(loser_leaves_the_winner_alone), SCENARIO(both_at_once),
          SCENARIO(child_moves_no_byte), SCENARIO(take_turns), SCENARIO(take_turns_encrypted),
          SCENARIO(take_turns_in_a_copy), SCENARIO(child_begins_another_copy),
          SCENARIO(same_pid), SCENARIO(queries))
