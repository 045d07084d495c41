/* The watchdog's work follows the deadlines that fall due, however many connections wait. */

#include "common.h"
#include "silent_server.h"

#include <dirent.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static atomic_int looks;
static atomic_bool stalls_watchdog;

/* Each look at a socket includes a poll. */
int poll(struct pollfd *events, nfds_t length, int milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    char name[16];

    prctl(PR_GET_NAME, name);
    if (strcmp(name, "oxipq-timeout") == 0) {
        looks++;
        while (stalls_watchdog)
            sleep_for(0.01);
    }
    return ppoll(events, length, milliseconds < 0 ? NULL : &limit, NULL);
}

typedef struct {
    long long nanoseconds, wakeups;
} Work;

/* That of the watchdog, which is the oldest thread after the first. */
static Work work_so_far(void)
{
    DIR *tasks = opendir("/proc/self/task");
    Work work = {-1, -1};

    for (struct dirent *task; work.wakeups < 0 && (task = readdir(tasks));) {
        char path[300];
        FILE *file;

        snprintf(path, sizeof path, "/proc/self/task/%s/schedstat", task->d_name);
        if (atoi(task->d_name) > 0 && atoi(task->d_name) != getpid() && (file = fopen(path, "r"))) {
            CHECK_INT(fscanf(file, "%lld %*d %lld", &work.nanoseconds, &work.wakeups), 2);
            fclose(file);
        }
    }
    closedir(tasks);
    CHECK(work.wakeups >= 0);
    return work;
}

static PGconn *waiting(const char *limits)
{
    PGconn *conn = connect_with(limits);

    SEND(conn, "SELECT 1");
    return conn;
}

static PGconn *conns[10000];
static int count;
static double longest_finish;

static void finish(PGconn *conn)
{
    double start = now();

    PQfinish(conn);
    double spent = now() - start;
    longest_finish = spent > longest_finish ? spent : longest_finish;
}

static void report(Work before, Work after)
{
    printf("watchdog: %.1f ms in %lld wake-ups; longest PQfinish: %.2f ms\n",
           (after.nanoseconds - before.nanoseconds) / 1e6, after.wakeups - before.wakeups,
           longest_finish * 1e3);
}

/* The first argument is the number of connections. A second asks for TCP, which takes as many ports. */
static void set_up(void)
{
    struct rlimit files;

    CHECK_INT(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    CHECK_INT(setrlimit(RLIMIT_NOFILE, &files), 0);
    /* No backend is stopped, so the usual short limit is not needed. */
    alarm(0);
    count = number_argument(0);
    CHECK(count <= (int) LENGTH(conns));
    start_silent_server(argument_count() > 1);
}

static void none_falls_due(void)
{
    set_up();
    for (int i = 0; i < count; i++)
        conns[i] = waiting(i % 2 ? "oxipq_reply_timeout=1h" : "oxipq_query_timeout=1h");

    Work before = work_so_far();
    sleep_for(1);
    Work after = work_so_far();
    CHECK_INT(looks, 0);
    CHECK(after.wakeups - before.wakeups <= 2);

    /* One deadline falls due. While the watchdog is in the kernel for it, it holds nobody up. */
    stalls_watchdog = true;
    PGconn *due = waiting("oxipq_reply_timeout=10ms");
    while (looks == 0)
        sleep_for(0.01);
    for (int i = 0; i < count; i++)
        finish(conns[i]);
    stalls_watchdog = false;
    drop(PQgetResult(due), PGRES_FATAL_ERROR);
    CHECK_INT(looks, 2);
    PQfinish(due);
    report(before, after);
}

static void all_fall_due(void)
{
    set_up();
    PGconn *idle = connect_with("oxipq_reply_timeout=1s");
    for (int i = 0; i < count; i++)
        conns[i] = connect_with("oxipq_reply_timeout=1s");

    Work before = work_so_far();
    for (int i = 0; i < count; i++)
        SEND(conns[i], "SELECT 1");
    for (int i = 0; i < count; i++) {
        drop(PQgetResult(conns[i]), PGRES_FATAL_ERROR);
        finish(conns[i]);
    }
    CHECK_INT(looks, 2 * count);
    report(before, work_so_far());
    for (int i = 0; i < count; i++)
        await_cancel_request();
    PQfinish(idle);
}

SCENARIOS(SCENARIO(none_falls_due), SCENARIO(all_fall_due))
