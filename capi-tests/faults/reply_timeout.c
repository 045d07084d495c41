/* OXIPQ_REPLY_TIMEOUT=1s. Each case spends its time waiting, so all run at once, a thread each. */

#include "frozen.h"
#include "support/pipeline.h"

#include <dirent.h>
#include <libpq/libpq-fs.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIMIT 1.0
#define PAST_THE_LIMIT 1.6
/* Wide, for a loaded machine. */
#define LATEST (LIMIT + 3)
#define CHECK_TIMED_OUT(conn, start) check_timed_out(HERE, (conn), (start))

/* More than the kernel buffers. */
static char huge[16 << 20];

static void check_timed_out(const char *file, int line, PGconn *conn, double start)
{
    double waited = now() - start;

    check_contains(file, line, "the error", PQerrorMessage(conn),
                   "could not receive data from server: Connection timed out\n"
                   "\tThe server was silent for 1s, the limit set by OXIPQ_REPLY_TIMEOUT");
    check_int(file, line, "PQstatus", PQstatus(conn), CONNECTION_BAD);
    check_int(file, line, "PQsocket", PQsocket(conn), -1);
    if (waited < LIMIT || waited > LATEST)
        fail_at(file, line, "timed out after %.2f s", waited);
}

static double frozen_at(PGconn *conn)
{
    freeze(conn);
    return now();
}

static void drop(PGresult *result, ExecStatusType status)
{
    PQclear(CHECK_STATUS(result, status));
}

/* The one result of a command. */
static void drop_only(PGconn *conn, ExecStatusType status)
{
    drop(PQgetResult(conn), status);
    EXPECT_NULL(conn);
}

static void begin_copy_in(PGconn *conn)
{
    EXEC(conn, "CREATE TEMP TABLE sink (line text)");
    drop(PQexecParams(conn, "COPY sink FROM STDIN", 0, NULL, NULL, NULL, NULL, 0), PGRES_COPY_IN);
}

static int send_huge(PGconn *conn, int length)
{
    const char *value = huge;
    int binary = 1;

    return PQsendQueryParams(conn, "SELECT length($1::bytea)", 1, NULL, &value, &length, &binary, 0);
}

/* Waits as an event loop does, and says whether a result came. */
static bool await_by_polling(PGconn *conn)
{
    while (PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        if (!PQconsumeInput(conn))
            return false;
    }
    return true;
}

/* Cases in which it fires. */

static void simple_query(PGconn *conn)
{
    double start = frozen_at(conn);
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_FATAL_ERROR);

    CHECK_TIMED_OUT(conn, start);
    CHECK_STR(PQresultErrorMessage(result), PQerrorMessage(conn));
    PQclear(result);
    CHECK_INT(PQsendQuery(conn, "SELECT 1"), 0);
}

static void caller_that_polls(PGconn *conn)
{
    double start = frozen_at(conn);

    SEND(conn, "SELECT $1::int", "1");
    CHECK(!await_by_polling(conn));
    CHECK_TIMED_OUT(conn, start);
}

static void caller_that_never_sleeps(PGconn *conn)
{
    double start = frozen_at(conn);

    CHECK(PQsendPrepare(conn, "one", "SELECT 1", 0, NULL));
    while (PQconsumeInput(conn) && PQisBusy(conn))
        sleep_for(0.01);
    CHECK_TIMED_OUT(conn, start);
}

static void reply_that_stops_halfway(PGconn *conn)
{
    double start = now();

    drop(PQexec(conn, "SELECT repeat('x', 20000), pg_sleep(n) FROM unnest('{0,3}'::int[]) n"),
         PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void pipeline_with_results_to_hand_out(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQsendFlushRequest(conn) && PQflush(conn) == 0);
    wait_for_socket(conn, POLLIN);

    double start = frozen_at(conn);
    SEND(conn, "SELECT 2");
    CHECK(PQsendFlushRequest(conn) && PQflush(conn) == 0);
    while (PQconsumeInput(conn))
        wait_for_socket(conn, POLLIN);
    CHECK_TIMED_OUT(conn, start);
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void pipeline_that_keeps_sending(PGconn *conn)
{
    double start = frozen_at(conn);

    enter_pipeline(conn);
    while (PQsendQueryParams(conn, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0) &&
           PQpipelineSync(conn) && now() - start < LATEST)
        sleep_for(0.13);
    CHECK_TIMED_OUT(conn, start);
}

/* The kernel accepts each new command, but delivers none, as when the server's machine is gone. */
static void pipeline_that_fills_our_kernel(PGconn *conn)
{
    double start = frozen_at(conn);

    enter_pipeline(conn);
    for (int size = 400000; send_huge(conn, size) && PQpipelineSync(conn) && now() - start < LATEST;
         size = 1)
        sleep_for(0.13);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_write(PGconn *conn)
{
    double start = frozen_at(conn);

    CHECK_INT(send_huge(conn, sizeof huge), 0);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_write_that_polls(PGconn *conn)
{
    double start = frozen_at(conn);
    int flushed;

    CHECK(PQsetnonblocking(conn, 1) == 0 && send_huge(conn, sizeof huge));
    while ((flushed = PQflush(conn)) == 1)
        wait_for_socket(conn, POLLOUT);
    CHECK_INT(flushed, -1);
    CHECK_TIMED_OUT(conn, start);
}

static void blocked_copy_in(PGconn *conn)
{
    begin_copy_in(conn);

    double start = frozen_at(conn);
    while (PQputCopyData(conn, huge, 1000) == 1)
        continue;
    CHECK_TIMED_OUT(conn, start);
}

static void end_of_copy_in(PGconn *conn)
{
    begin_copy_in(conn);

    double start = frozen_at(conn);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_FATAL_ERROR);
    CHECK_TIMED_OUT(conn, start);
}

static void copy_out(PGconn *conn)
{
    char *row;
    int length;

    drop(PQexec(conn, "COPY (SELECT repeat('x', 9000), generate_series(1, 100000)) TO STDOUT"),
         PGRES_COPY_OUT);

    double start = frozen_at(conn);
    while ((length = PQgetCopyData(conn, &row, 0)) > 0)
        PQfreemem(row);
    CHECK_INT(length, -2);
    CHECK_TIMED_OUT(conn, start);
}

static void large_object(PGconn *conn)
{
    EXEC(conn, "BEGIN");
    int object = lo_open(conn, lo_create(conn, 0), INV_WRITE);
    CHECK(object >= 0);

    double start = frozen_at(conn);
    CHECK_INT(lo_write(conn, object, "x", 1), -1);
    CHECK_TIMED_OUT(conn, start);
}

static void after_a_reset(PGconn *conn)
{
    for (int round = 0; round < 2; round++) {
        int backend = PQbackendPID(conn);

        simple_query(conn);
        thaw(backend);
        PQreset(conn);
        EXEC(conn, "SELECT 1");
    }
}

/* Cases in which it must not. The runner checks that the connection works afterwards. */

static void idle(PGconn *conn)
{
    EXEC(conn, "SELECT 1");
    drop(PQexec(conn, "SELECT 1 / 0"), PGRES_FATAL_ERROR);
    sleep_for(PAST_THE_LIMIT);
}

static void listening(PGconn *conn)
{
    EXEC(conn, "LISTEN nobody");
    CHECK(PQconsumeInput(conn));
    CHECK_INT(PQsocketPoll(PQsocket(conn), 1, 0, PQgetCurrentTimeUSec() + PAST_THE_LIMIT * 1e6), 0);
}

static void trickling_reply(PGconn *conn)
{
    EXEC(conn, "SELECT repeat('x', 9000), pg_sleep(0.2) FROM generate_series(1, 8)");
}

static void unflushed_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQsendPipelineSync(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void pipeline_without_a_sync(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1");
    CHECK(PQflush(conn) == 0 && PQisBusy(conn));
    sleep_for(PAST_THE_LIMIT);
    CHECK(PQpipelineSync(conn));
    drop_only(conn, PGRES_TUPLES_OK);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void aborted_pipeline(PGconn *conn)
{
    enter_pipeline(conn);
    SEND(conn, "SELECT 1 / 0");
    CHECK(PQsendFlushRequest(conn));
    drop_only(conn, PGRES_FATAL_ERROR);
    SEND(conn, "SELECT 1");
    CHECK(PQsendFlushRequest(conn));
    sleep_for(PAST_THE_LIMIT);
    CHECK(PQpipelineSync(conn));
    drop_only(conn, PGRES_PIPELINE_ABORTED);
    drop(PQgetResult(conn), PGRES_PIPELINE_SYNC);
    CHECK(PQexitPipelineMode(conn));
}

static void half_flushed_command(PGconn *conn)
{
    freeze(conn);
    CHECK(PQsetnonblocking(conn, 1) == 0 && send_huge(conn, 6 << 20));
    CHECK_INT(PQflush(conn), 1);
    thaw(PQbackendPID(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void unfinished_copy_in(PGconn *conn)
{
    begin_copy_in(conn);
    CHECK(PQputCopyData(conn, "row\n", 4) == 1 && PQflush(conn) == 0);
    sleep_for(PAST_THE_LIMIT);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_COMMAND_OK);
}

static void idle_after_a_copy_in(PGconn *conn)
{
    begin_copy_in(conn);
    CHECK_INT(PQputCopyEnd(conn, NULL), 1);
    drop_only(conn, PGRES_COMMAND_OK);
    sleep_for(PAST_THE_LIMIT);
}

static void reply_left_in_the_socket(PGconn *conn)
{
    SEND(conn, "SELECT 1");
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void reply_read_but_not_parsed(PGconn *conn)
{
    SEND(conn, "SELECT 1");
    wait_for_socket(conn, POLLIN);
    CHECK(PQconsumeInput(conn));
    sleep_for(PAST_THE_LIMIT);
    drop_only(conn, PGRES_TUPLES_OK);
}

static void slow_reader_of_large_rows(PGconn *conn)
{
    SEND(conn, "SELECT repeat('x', 300000) FROM generate_series(1, 5)");
    CHECK(PQsetSingleRowMode(conn));
    for (int row = 0; row < 5; row++) {
        drop(PQgetResult(conn), PGRES_SINGLE_TUPLE);
        sleep_for(row == 0 ? PAST_THE_LIMIT : 0);
    }
    drop_only(conn, PGRES_TUPLES_OK);
}

static void silent_replication_stream(PGconn *conn)
{
    PGconn *stream = connect_with("replication=true");
    PGresult *system = CHECK_STATUS(PQexec(stream, "IDENTIFY_SYSTEM"), PGRES_TUPLES_OK);
    char command[80], *data;

    snprintf(command, sizeof command, "START_REPLICATION %s", PQgetvalue(system, 0, 2));
    PQclear(system);
    drop(PQexec(stream, command), PGRES_COPY_BOTH);
    freeze(stream);
    for (double start = now(); now() - start < PAST_THE_LIMIT; sleep_for(0.05)) {
        CHECK(PQconsumeInput(stream));
        while (PQgetCopyData(stream, &data, 1) > 0)
            PQfreemem(data);
    }
    thaw(PQbackendPID(stream));
    PQfinish(stream);
    (void) conn;
}

static void keyword_wins(PGconn *conn)
{
    PGconn *unlimited = connect_with("oxipq_reply_timeout=0");

    EXEC(unlimited, "SELECT pg_sleep(1.6)");
    PQfinish(unlimited);
    (void) conn;
}

/* The runner. */

typedef struct {
    const char *name;
    void (*run)(PGconn *);
    bool survives;
    const char *conninfo;
    pthread_t thread;
} Case;

#define CASE(function) {.name = #function, .run = function}

static _Thread_local const Case *running;

__attribute__((destructor)) static void name_the_failure(void)
{
    if (running)
        fprintf(stderr, "in %s, on %s\n", running->name, running->conninfo);
}

static void *run_case(void *which)
{
    running = which;

    PGconn *conn = PQconnectdb(running->conninfo);
    CHECK_STR(PQerrorMessage(conn), "");
    running->run(conn);
    if (running->survives)
        EXEC(conn, "SELECT 1");
    thaw(PQbackendPID(conn));
    PQfinish(conn);
    return NULL;
}

/* Runs each case on each connection string among the arguments. */
static void run_cases(const Case *cases, size_t count, bool survives)
{
    size_t total = count * argument_count();
    Case runs[total];

    for (size_t i = 0; i < total; i++) {
        runs[i] = cases[i % count];
        runs[i].survives = survives;
        runs[i].conninfo = argument(i / count);
        CHECK_INT(pthread_create(&runs[i].thread, NULL, run_case, &runs[i]), 0);
    }
    for (size_t i = 0; i < total; i++)
        CHECK_INT(pthread_join(runs[i].thread, NULL), 0);
}

#define RUN_CASES(survives, ...) \
    const Case cases[] = {__VA_ARGS__}; \
    run_cases(cases, LENGTH(cases), survives)

static void fires(void)
{
    RUN_CASES(false,
              CASE(simple_query), CASE(caller_that_polls), CASE(caller_that_never_sleeps),
              CASE(reply_that_stops_halfway), CASE(pipeline_with_results_to_hand_out),
              CASE(pipeline_that_keeps_sending), CASE(pipeline_that_fills_our_kernel),
              CASE(blocked_write), CASE(blocked_write_that_polls), CASE(blocked_copy_in),
              CASE(end_of_copy_in), CASE(copy_out), CASE(large_object), CASE(after_a_reset));
}

static void never_fires(void)
{
    RUN_CASES(true,
              CASE(idle), CASE(listening), CASE(trickling_reply), CASE(unflushed_pipeline),
              CASE(pipeline_without_a_sync), CASE(aborted_pipeline), CASE(half_flushed_command),
              CASE(unfinished_copy_in), CASE(idle_after_a_copy_in), CASE(reply_left_in_the_socket),
              CASE(reply_read_but_not_parsed), CASE(slow_reader_of_large_rows),
              CASE(silent_replication_stream), CASE(keyword_wins));
}

/* Through a proxy that takes longer than the limit for one TLS record. */
static void slow_download(void)
{
    PGconn *conn = connect_to_server();
    double start = now();

    EXEC(conn, "SELECT repeat('x', 8000)");
    CHECK(now() - start > PAST_THE_LIMIT);
    PQfinish(conn);
}

/* Through a proxy that takes longer than the limit for what the kernel has accepted. */
static void slow_upload(void)
{
    PGconn *conn = connect_to_server();
    int room = 1 << 20;

    CHECK_INT(setsockopt(PQsocket(conn), SOL_SOCKET, SO_SNDBUF, &room, sizeof room), 0);
    CHECK(send_huge(conn, 200000));

    double start = now();
    drop_only(conn, PGRES_TUPLES_OK);
    CHECK(now() - start > PAST_THE_LIMIT);
    PQfinish(conn);
}

/* The host process. */

static void reused_descriptor(void)
{
    PGconn *conn = connect_to_server();
    int pair[2], fd = PQsocket(conn);

    freeze(conn);
    SEND(conn, "SELECT 1");
    sleep_for(LIMIT / 2);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && dup2(pair[0], fd) == fd);

    /* A shutdown would show as a hang-up. */
    struct pollfd peer = {.fd = pair[1], .events = POLLIN};
    CHECK_INT(poll(&peer, 1, PAST_THE_LIMIT * 1000), 0);
    PQfinish(conn);
}

static void no_descriptors_left(void)
{
    PGconn *conn = connect_to_server();
    struct rlimit few = {PQsocket(conn) + 1, PQsocket(conn) + 1};

    CHECK(setrlimit(RLIMIT_NOFILE, &few) == 0 && dup(0) == -1);
    simple_query(conn);
    PQfinish(conn);
}

static void await_child(pid_t child)
{
    int status;

    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);
}

/* To the child, the parent's command is never answered. */
static void child_watches_only_its_own(void)
{
    PGconn *parents = connect_to_server();

    SEND(parents, "SELECT 1");
    pid_t child = fork();
    if (child == 0) {
        PGconn *own = connect_to_server();

        alarm(20);
        simple_query(own);
        PQfinish(own);
        sleep_for(PAST_THE_LIMIT - LIMIT);
        exit(0);
    }
    drop_only(parents, PGRES_TUPLES_OK);
    await_child(child);
    EXEC(parents, "SELECT 1");
    PQfinish(parents);
}

/* As a daemon does that connects before it detaches. */
static void child_takes_over(void)
{
    PGconn *conn = connect_to_server();
    pid_t child = fork();

    if (child == 0) {
        alarm(20);
        simple_query(conn);
        PQfinish(conn);
        exit(0);
    }
    await_child(child);
    PQfinish(conn);
}

/* Counts the other threads, each of which must have the signals blocked. */
static int helper_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], line[200];
        unsigned long long blocked = 0;
        FILE *status;

        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        if (atoi(task->d_name) == 0 || atoi(task->d_name) == getpid() || !(status = fopen(path, "r")))
            continue;
        while (fgets(line, sizeof line, status))
            sscanf(line, "SigBlk: %llx", &blocked);
        fclose(status);
        /* A thread that has just ended shows no mask. */
        for (int signal = 1; signal < 32 && blocked != 0; signal++)
            CHECK(signal == SIGKILL || signal == SIGSTOP || blocked >> (signal - 1) & 1);
        count += blocked != 0;
    }
    closedir(tasks);
    return count;
}

static void one_thread_while_needed(void)
{
    PGconn *off = connect_with("oxipq_reply_timeout=off");
    struct stat tasks;

    EXEC(off, "SELECT 1");
    CHECK_INT(stat("/proc/self/task", &tasks), 0);
    /* The directory has a link for each thread, besides its own two. */
    CHECK_INT(tasks.st_nlink, 3);

    PGconn *first = connect_to_server(), *second = connect_to_server();
    CHECK_INT(helper_threads(), 1);
    PQfinish(first);
    PQfinish(second);
    while (helper_threads() > 0)
        sleep_for(0.02);

    PGconn *later = connect_to_server();
    simple_query(later);
    PQfinish(later);
    PQfinish(off);
}

static void exit_while_waiting(void)
{
    static PGconn *conn;

    conn = connect_to_server();
    freeze(conn);
    SEND(conn, "SELECT 1");
    sleep_for(0.3);
    CHECK_INT(helper_threads(), 1);
}

SCENARIOS(SCENARIO(fires), SCENARIO(never_fires), SCENARIO(slow_download), SCENARIO(slow_upload),
          SCENARIO(reused_descriptor), SCENARIO(no_descriptors_left),
          SCENARIO(child_watches_only_its_own), SCENARIO(child_takes_over),
          SCENARIO(one_thread_while_needed), SCENARIO(exit_while_waiting))
