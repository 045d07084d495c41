/* The watchdog's work follows the deadlines that fall due, however many connections wait. */

#include "common.h"
#include "silent_server.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static atomic_int looks;
static atomic_bool stalls_watchdog;

/* Each look at a socket includes a poll. */
int poll(struct pollfd *events, nfds_t count, int milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    char name[16];

    prctl(PR_GET_NAME, name);
    if (strcmp(name, "oxipq-timeout") == 0) {
        looks++;
        while (stalls_watchdog)
            sleep_for(0.01);
    }
    return ppoll(events, count, milliseconds < 0 ? NULL : &limit, NULL);
}

typedef struct {
    long long nanoseconds, wakeups;
} Work;

/* That of the one other thread. */
static Work work_so_far(void)
{
    DIR *tasks = opendir("/proc/self/task");
    Work work = {-1, -1};

    for (struct dirent *task; (task = readdir(tasks));) {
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

/* The arguments are how many connections wait, and for how many milliseconds. */
static void many_wait(void)
{
    long count = number_argument(0);
    PGconn **conns = calloc(count, sizeof *conns);
    struct rlimit files;

    CHECK_INT(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    CHECK_INT(setrlimit(RLIMIT_NOFILE, &files), 0);
    start_silent_server();
    for (long i = 0; i < count; i++)
        conns[i] = waiting(i % 2 ? "oxipq_reply_timeout=1h" : "oxipq_query_timeout=1h");

    Work before = work_so_far();
    sleep_for(number_argument(1) / 1e3);
    Work after = work_so_far();
    CHECK_INT(looks, 0);
    CHECK(after.wakeups - before.wakeups <= 2);

    /* One deadline falls due. While the watchdog is in the kernel for it, it holds nobody up. */
    stalls_watchdog = true;
    PGconn *due = waiting("oxipq_reply_timeout=10ms");
    while (looks == 0)
        sleep_for(0.01);
    double longest = 0;
    for (long i = 0; i < count; i++) {
        double start = now();

        PQfinish(conns[i]);
        longest = now() - start > longest ? now() - start : longest;
    }
    stalls_watchdog = false;
    drop(PQgetResult(due), PGRES_FATAL_ERROR);
    CHECK_INT(looks, 2);
    PQfinish(due);
    free(conns);
    printf("watchdog: %lld ns, longest PQfinish: %.2f ms\n", after.nanoseconds - before.nanoseconds,
           longest * 1e3);
}

SCENARIOS(SCENARIO(many_wait))
