/* Makes OXIPQ_LOG write under bad conditions. Every signal keeps its default action. */

#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Logs one line, with no need for a server. */
static void log_a_failure(const char *user)
{
    const char *keywords[] = {"host", "user", NULL}, *values[] = {"/nonexistent", user, NULL};
    PGconn *conn = PQconnectdbParams(keywords, values, 0);

    /* This is connect()'s, and the line was written after it. */
    CHECK_INT(errno, ENOENT);
    CHECK_CONTAINS(PQerrorMessage(conn), "No such file or directory");
    PQfinish(conn);
}

static bool is_far_future;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = syscall(SYS_clock_gettime, clock, now);

    if (is_far_future && clock == CLOCK_REALTIME)
        now->tv_sec += 10000LL * 366 * 24 * 3600;
    return status;
}

static void after_the_year_9999(void)
{
    is_far_future = true;
    log_a_failure("late");
}

static int free_descriptor(void)
{
    int fd = open("/dev/null", O_RDONLY);

    close(fd);
    return fd;
}

/* More lines than a pipe holds, and then a query. */
static void work(void)
{
    int first_free = free_descriptor();
    sigset_t blocked;

    for (int i = 0; i < 500; i++)
        log_a_failure("worker");
    CHECK_INT(free_descriptor(), first_free);

    PGconn *conn = connect_to_server();
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    CHECK(sigisemptyset(&blocked));
}

static void once(void)
{
    umask(0);
    log_a_failure(argument_count() > 0 ? argument(0) : "once");
    printf("%d %lu\n", getpid(), getauxval(AT_SECURE));
}

/* Returns the other end. */
static int redirect_stderr(const char *kind)
{
    int ends[2], size = 4096;

    if (strcmp(kind, "pipe") == 0) {
        CHECK_INT(pipe(ends), 0);
    } else {
        CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    }
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    return ends[0];
}

static void closed_reader(void)
{
    close(redirect_stderr(argument(0)));
    work();
}

static void stalled_reader(void)
{
    int reader = redirect_stderr(argument(0));
    char bytes[4096];
    ssize_t count;

    work();
    CHECK(!(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK));
    fcntl(reader, F_SETFL, O_NONBLOCK);
    for (int round = 0; round < 2; round++) {
        while ((count = read(reader, bytes, sizeof bytes)) > 0)
            fwrite(bytes, 1, count, stdout);
        log_a_failure("after");
    }
}

static void pending_signal_is_kept(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    close(redirect_stderr("pipe"));
    raise(SIGPIPE);
    log_a_failure("pending");
    sigpending(&signals);
    CHECK(sigismember(&signals, SIGPIPE));
}

/* The connection's own socket takes the number of standard error. */
static void closed_stderr(void)
{
    close(STDERR_FILENO);
    PGconn *conn = connect_to_server();
    CHECK_INT(PQsocket(conn), STDERR_FILENO);
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static void file_size_limit(void)
{
    struct rlimit before, limit;

    getrlimit(RLIMIT_FSIZE, &before);
    limit = (struct rlimit) {number_argument(0), before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
    for (int i = 0; i < 20; i++)
        log_a_failure("limited");
    setrlimit(RLIMIT_FSIZE, &before);
    log_a_failure("after");
}

static void rotation(void)
{
    log_a_failure("before");
    CHECK_INT(rename("log", "log.1"), 0);
    log_a_failure("after");
}

static void *log_many(void *user)
{
    for (int i = 0; i < 100; i++)
        log_a_failure(user);
    return NULL;
}

/* Four threads in each of four processes. */
static void crowd(void)
{
    char user[301] = {0};
    pthread_t threads[4];
    int status;

    memset(user, 'u', sizeof user - 1);
    for (int process = 0; process < 4; process++) {
        if (fork() != 0)
            continue;
        for (size_t i = 0; i < LENGTH(threads); i++)
            CHECK_INT(pthread_create(&threads[i], NULL, log_many, user), 0);
        for (size_t i = 0; i < LENGTH(threads); i++)
            pthread_join(threads[i], NULL);
        exit(0);
    }
    while (wait(&status) > 0)
        CHECK_INT(status, 0);
}

SCENARIOS(SCENARIO(after_the_year_9999),
          SCENARIO(work), SCENARIO(once), SCENARIO(closed_reader), SCENARIO(stalled_reader),
          SCENARIO(pending_signal_is_kept), SCENARIO(closed_stderr), SCENARIO(file_size_limit),
          SCENARIO(rotation), SCENARIO(crowd))
