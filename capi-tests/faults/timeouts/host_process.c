/* OXIPQ_REPLY_TIMEOUT=1s and the descriptors, children, threads and exit of the program. */

#include "common.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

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

SCENARIOS(SCENARIO(reused_descriptor), SCENARIO(no_descriptors_left),
          SCENARIO(child_watches_only_its_own), SCENARIO(child_takes_over),
          SCENARIO(one_thread_while_needed), SCENARIO(exit_while_waiting))
