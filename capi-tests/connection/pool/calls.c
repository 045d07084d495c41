/* OXIPQ_POOL with the calls that steps.c does not make. */

#include "common.h"

#include <fcntl.h>
#include <libpq/libpq-fs.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static PGconn *used(PGconn *conn)
{
    check_value(conn, "SELECT 1", "1");
    return conn;
}

/* The next handle of a backend that cannot answer its reset until it is thawed. */
static PGconn *reuse_frozen(PGconn *conn)
{
    freeze(conn);
    PQfinish(conn);
    return REUSED();
}

static void at_most_n_are_kept(void)
{
    PGconn *conns[3];

    for (size_t i = 0; i < LENGTH(conns); i++)
        conns[i] = used(connect_expecting(false, "oxipq_pool=2"));
    int last = PQbackendPID(conns[2]);
    for (size_t i = 0; i < LENGTH(conns); i++)
        PQfinish(conns[i]);
    wait_until_gone(last);
    for (size_t i = 0; i < LENGTH(conns); i++)
        conns[i] = used(connect_expecting(i < 2, "oxipq_pool=2"));
    for (size_t i = 0; i < LENGTH(conns); i++)
        PQfinish(conns[i]);
}

static void an_idle_one_goes_with_its_descriptor_and_the_thread(void)
{
    int descriptors = count_in_proc("fd"), threads = count_in_proc("task");

    for (int round = 0; round < 2; round++) {
        PGconn *conn = used(connect_expecting(false, "oxipq_pool_idle=20ms"));
        int backend_pid = PQbackendPID(conn);

        PQfinish(conn);
        wait_until_gone(backend_pid);
        while (count_in_proc("task") > threads)
            sleep_for(0.002);
        CHECK_INT(count_in_proc("fd"), descriptors);
    }
}

static void reset_and_ping_dial(void)
{
    PGconn *conn = used(NEW()), *kept = used(NEW());
    int old_pid = PQbackendPID(conn), kept_pid = PQbackendPID(kept);

    freeze(kept);
    PQfinish(kept);
    PQreset(conn);
    CHECK(PQbackendPID(conn) != old_pid && PQbackendPID(conn) != kept_pid);
    CHECK_INT(PQping(test_conninfo()), PQPING_OK);
    thaw(kept_pid);
    wait_until_gone(old_pid);
    kept = REUSED();
    CHECK_INT(PQbackendPID(kept), kept_pid);
    PQfinish(used(NEW()));
    PQfinish(kept);
    PQfinish(conn);
}

static void an_old_cancel_handle_misses(void)
{
    PGconn *observer = connect_with("oxipq_pool=0"), *conn = used(NEW());
    PGcancel *old = PQgetCancel(conn);
    PGcancelConn *unstarted = PQcancelCreate(conn), *started = PQcancelCreate(conn);
    char error[256];

    CHECK(PQcancelStart(started));
    PQfinish(conn);
    conn = REUSED();
    EXEC(observer, "SELECT pg_advisory_lock(1)");
    SEND(conn, "SELECT 1 FROM pg_advisory_xact_lock(1)");
    wait_for_backend(conn, "advisory", observer);
    CHECK(PQcancel(old, error, sizeof error));
    CHECK(PQcancelBlocking(unstarted));
    for (PostgresPollingStatusType status; (status = PQcancelPoll(started)) != PGRES_POLLING_OK;) {
        CHECK(status != PGRES_POLLING_FAILED);
        sleep_for(0.001);
    }
    EXEC(observer, "SELECT pg_advisory_unlock(1)");
    EXPECT_VALUE(conn, "1");
    PQfreeCancel(old);
    PQcancelFinish(unstarted);
    PQcancelFinish(started);
    PQfinish(conn);
    PQfinish(observer);
}

static void a_cancel_works_and_ends_the_reuse(void)
{
    PGconn *observer = connect_with("oxipq_pool=0");

    for (int is_legacy = 0; is_legacy < 2; is_legacy++) {
        PQfinish(used(NEW()));
        PGconn *conn = REUSED();
        PGcancelConn *request = PQcancelCreate(conn);

        SEND(conn, "SELECT pg_sleep(60)");
        wait_for_backend(conn, "PgSleep", observer);
        CHECK(is_legacy ? PQrequestCancel(conn) : PQcancelBlocking(request));
        EXPECT_ERROR(conn, "57014");
        PQcancelFinish(request);
        PQfinish(conn);
    }
    PQfinish(NEW());
    PQfinish(observer);
}

static void wait_for_child(pid_t child)
{
    int status;

    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);
}

static void a_child_has_a_pool_of_its_own(void)
{
    int descriptors = count_in_proc("fd");

    PQfinish(used(NEW()));
    pid_t child = fork();
    if (child == 0) {
        CHECK_INT(count_in_proc("fd"), descriptors);
        PQfinish(used(NEW()));
        PQfinish(used(REUSED()));
        exit(0);
    }
    wait_for_child(child);
    PQfinish(used(REUSED()));
}

/* No handler runs for this kind of fork. */
static void a_cloned_child_leaves_the_parents_alone(void)
{
    PGconn *conn = used(NEW());
    int go[2];

    CHECK_INT(pipe(go), 0);
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        CHECK_INT(read(go[0], &(char){0}, 1), 1);
        CHECK(!PQsendQuery(conn, "SET work_mem = '77MB'"));
        PQfinish(conn);
        _exit(0);
    }
    PQfinish(conn);
    conn = used(REUSED());
    CHECK_INT(write(go[1], "", 1), 1);
    wait_for_child(child);
    check_value(conn, "SHOW work_mem", "4MB");
    PQfinish(conn);
}

static void one_that_was_open_at_a_fork_is_closed(void)
{
    for (int is_closed_by_child = 0; is_closed_by_child < 2; is_closed_by_child++) {
        PGconn *conn = used(NEW());
        int backend_pid = PQbackendPID(conn);
        pid_t child = fork();

        if (child == 0) {
            PQfinish(is_closed_by_child ? conn : NULL);
            _exit(0);
        }
        wait_for_child(child);
        PQfinish(conn);
        wait_until_gone(backend_pid);
    }
}

static void a_descriptor_that_was_replaced_is_left_alone(void)
{
    PGconn *conn = used(NEW());
    int socket = PQsocket(conn), ends[2];

    PQfinish(conn);
    CHECK_INT(pipe2(ends, O_NONBLOCK), 0);
    CHECK_INT(dup2(ends[1], socket), socket);
    PQfinish(used(NEW()));
    CHECK_INT(write(socket, "a", 1), 1);
    CHECK_INT(read(ends[0], (char[8]){0}, 8), 1);
}

static void the_modes_are_those_of_a_new_handle(void)
{
    PGconn *conn = used(NEW());

    CHECK_INT(PQsetnonblocking(conn, 1), 0);
    enter_pipeline(conn);
    CHECK_INT(fcntl(PQsocket(conn), F_SETFL, 0) | fcntl(PQsocket(conn), F_SETFD, 0), 0);
    PQfinish(conn);
    conn = REUSED();
    CHECK(!PQisnonblocking(conn) && PQpipelineStatus(conn) == PQ_PIPELINE_OFF);
    CHECK(fcntl(PQsocket(conn), F_GETFL) & O_NONBLOCK);
    CHECK_INT(fcntl(PQsocket(conn), F_GETFD), FD_CLOEXEC);
    PQfinish(used(conn));
}

static void finish_while_watched(int flags)
{
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    PGconn *conn = NEW();

    for (int round = 0; round < 2; round++) {
        int socket = PQsocket(used(conn));

        CHECK_INT(epoll_ctl(set, EPOLL_CTL_ADD, socket, &event), 0);
        /* SIGIO would end the process. */
        CHECK_INT(fcntl(socket, F_SETOWN, getpid()) | fcntl(socket, F_SETFL, flags), 0);
        PQfinish(conn);
        CHECK_INT(epoll_wait(set, &(struct epoll_event){0}, 1, 30), 0);
        conn = REUSED();
    }
    PQfinish(conn);
}

static void the_socket_is_left_as_if_closed(void)
{
    finish_while_watched(O_ASYNC);
}

/* gVisor raises SIGIO as soon as O_ASYNC is set, so it can run only this one. */
static void the_socket_leaves_an_epoll_set(void)
{
    finish_while_watched(0);
}

static void with_many_descriptors_a_known_socket_is_closed(void)
{
    struct rlimit limit;

    CHECK_INT(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK_INT(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int i = 0; i < 1024; i++)
        CHECK(dup(STDIN_FILENO) >= 0);
    PQfinish(used(NEW()));

    PGconn *conn = used(REUSED());
    int socket = PQsocket(conn);

    PQfinish(conn);
    CHECK_INT(fcntl(socket, F_GETFD), -1);
}

static void statements_and_large_objects_do_not_pass_on(void)
{
    PGconn *conn = NEW();

    for (int round = 0; round < 2; round++) {
        check_error(PQexecPrepared(conn, "", 0, NULL, NULL, NULL, 0), "26000");
        check_error(PQdescribePrepared(conn, "a"), "26000");
        PQclear(CHECK_STATUS(PQprepare(conn, "a", "SELECT 1", 0, NULL), PGRES_COMMAND_OK));
        CHECK_INT(lo_unlink(conn, lo_creat(conn, INV_WRITE)), 1);
        PQclear(CHECK_STATUS(PQprepare(conn, "", "SELECT 1", 0, NULL), PGRES_COMMAND_OK));
        PQfinish(conn);
        conn = REUSED();
    }
    int length;
    PQclear(PQfn(conn, 89, (int[64]){0}, &length, 0, NULL, 0));
    PQfinish(conn);
    PQfinish(NEW());
}

static void a_pipeline_with_no_sync_is_rolled_back(void)
{
    PGconn *conn = NEW();

    enter_pipeline(conn);
    SEND(conn, "CREATE TABLE unsynced ()");
    CHECK(PQsendFlushRequest(conn));
    EXPECT_ONLY(conn, PGRES_COMMAND_OK);
    PQfinish(conn);
    conn = NEW();
    check_value(conn, "SELECT to_regclass('unsynced') IS NULL", "t");
    PQfinish(conn);
}

static void *thaw_soon(void *backend_pid)
{
    sleep_for(0.05);
    thaw((intptr_t) backend_pid);
    return NULL;
}

/* Sends `sql` in two batches, of which the second has to wait for the reset. */
static bool send_two_batches(PGconn *conn, const char *sql)
{
    pthread_t thread;

    enter_pipeline(conn);
    SEND(conn, sql);
    SEND(conn, sql);
    CHECK(PQpipelineSync(conn));
    CHECK_INT(pthread_create(&thread, NULL, thaw_soon, (void *) (intptr_t) PQbackendPID(conn)), 0);
    bool is_sent = PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0) &&
                   PQpipelineSync(conn);
    CHECK_INT(pthread_join(thread, NULL), 0);
    return is_sent;
}

static void a_pipeline_follows_the_reset(void)
{
    PGconn *conn = NEW();

    EXEC(conn, "SET work_mem = '77MB'");
    conn = reuse_frozen(conn);
    CHECK(send_two_batches(conn, "SHOW work_mem"));
    EXPECT_VALUE(conn, "4MB");
    EXPECT_VALUE(conn, "4MB");
    EXPECT_SYNC(conn);
    EXPECT_VALUE(conn, "4MB");
    EXPECT_SYNC(conn);
    finish_pipeline(conn);
}

/* A frozen server answers nothing, so whatever returns has cost no round trip. */
static void nothing_waits_for_the_reset(void)
{
    const char *options = "oxipq_pipeline_begin=1";
    PGconn *conn = used(connect_expecting(false, options));

    freeze(conn);
    PQfinish(conn);
    conn = connect_expecting(true, options);
    EXEC(conn, "BEGIN");
    SEND(conn, "SELECT count(*) FROM pg_prepared_statements");
    thaw(PQbackendPID(conn));
    EXPECT_VALUE(conn, "0");
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
    PQfinish(conn);
}

/* The reset must be made to fail. The argument is SQL that must never run. */
static void nothing_runs_after_a_failed_reset(void)
{
    const char *sql = argument(0);

    for (int way = 0; way < 4; way++) {
        PGconn *conn = reuse_frozen(used(NEW()));
        int backend_pid = PQbackendPID(conn);

        if (way == 0) {
            CHECK(!send_two_batches(conn, sql));
            CHECK_CONTAINS(PQerrorMessage(conn), "could not be reset");
        } else {
            if (way == 3)
                EXEC(conn, "BEGIN");
            CHECK(way == 1 ? PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0)
                           : PQsendQuery(conn, sql));
            thaw(backend_pid);
            PGresult *result = NEXT(conn, PGRES_FATAL_ERROR);
            CHECK_CONTAINS(PQresultErrorMessage(result), "server closed the connection");
            CHECK_CONTAINS(PQresultErrorMessage(result), "could not be reset");
            PQclear(result);
        }
        CHECK_INT(PQstatus(conn), CONNECTION_BAD);
        PQfinish(conn);
        wait_until_gone(backend_pid);
    }
}

/* PDO's calls: each query is prepared, run and deallocated. The reset must be made to fail. */
static void no_prepared_statement_runs_after_a_failed_reset(void)
{
    const char *sql = argument(0);
    PGconn *conn = NEW();

    PQclear(CHECK_STATUS(PQprepare(conn, "s", sql, 0, NULL), PGRES_COMMAND_OK));
    conn = reuse_frozen(conn);
    PQclear(CHECK_STATUS(PQprepare(conn, "s", sql, 0, NULL), PGRES_COMMAND_OK));
    CHECK(PQsendQueryPrepared(conn, "s", 0, NULL, NULL, NULL, 0));
    thaw(PQbackendPID(conn));
    PQclear(NEXT(conn, PGRES_FATAL_ERROR));
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQfinish(conn);
}

static void *serve_requests(void *name)
{
    char sql[64];

    snprintf(sql, sizeof sql, "SET application_name = %s", (char *) name);
    for (int request = 0; request < 50; request++) {
        PGconn *conn = connect_to_server();

        CHECK_STR(PQparameterStatus(conn, "application_name"), "");
        check_value(conn, "SHOW application_name", "");
        EXEC(conn, sql);
        CHECK_STR(PQparameterStatus(conn, "application_name"), name);
        PQfinish(conn);
    }
    return NULL;
}

static void threads_share_the_pool_while_one_forks(void)
{
    char *names[] = {"a", "b", "c", "d"};
    pthread_t threads[LENGTH(names)];

    for (size_t i = 0; i < LENGTH(names); i++)
        CHECK_INT(pthread_create(&threads[i], NULL, serve_requests, names[i]), 0);
    for (int i = 0; i < 5; i++) {
        pid_t child = fork();

        if (child == 0)
            _exit(0);
        wait_for_child(child);
        sleep_for(0.01);
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
}

SCENARIOS(SCENARIO(at_most_n_are_kept),
          SCENARIO(an_idle_one_goes_with_its_descriptor_and_the_thread),
          SCENARIO(reset_and_ping_dial), SCENARIO(an_old_cancel_handle_misses),
          SCENARIO(a_cancel_works_and_ends_the_reuse), SCENARIO(a_child_has_a_pool_of_its_own),
          SCENARIO(a_cloned_child_leaves_the_parents_alone),
          SCENARIO(one_that_was_open_at_a_fork_is_closed),
          SCENARIO(a_descriptor_that_was_replaced_is_left_alone),
          SCENARIO(the_modes_are_those_of_a_new_handle),
          SCENARIO(the_socket_is_left_as_if_closed), SCENARIO(the_socket_leaves_an_epoll_set),
          SCENARIO(with_many_descriptors_a_known_socket_is_closed),
          SCENARIO(statements_and_large_objects_do_not_pass_on),
          SCENARIO(a_pipeline_with_no_sync_is_rolled_back), SCENARIO(a_pipeline_follows_the_reset),
          SCENARIO(nothing_waits_for_the_reset), SCENARIO(nothing_runs_after_a_failed_reset),
          SCENARIO(no_prepared_statement_runs_after_a_failed_reset),
          SCENARIO(threads_share_the_pool_while_one_forks))
