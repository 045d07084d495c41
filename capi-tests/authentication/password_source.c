/* Passwords from a file or a command, in programs that use signals, children and event loops. */

#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static time_t clock_skew;
static volatile sig_atomic_t signals;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int outcome = syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += clock_skew;
    return outcome;
}

static void log_in(void)
{
    PQfinish(connect_to_server());
}

static void count_signal(int number)
{
    (void) number;
    signals++;
}

static void check_no_children(void)
{
    CHECK_INT(waitpid(-1, NULL, WNOHANG), -1);
    CHECK_INT(errno, ECHILD);
}

static void expect_success(pid_t child)
{
    int status;
    CHECK_INT(waitpid(child, &status, 0), child);
    CHECK_INT(status, 0);
}

/* The command adds a byte to this file each time it runs. */
static long runs(void)
{
    struct stat status;
    return stat("runs", &status) == 0 ? status.st_size : 0;
}

/* A held command waits for this file. */
static void release(void)
{
    close(creat("released", 0600));
}

/* Polls until the connect is over, or until the command has started `count` times. */
static PostgresPollingStatusType advance(PGconn *conn, PostgresPollingStatusType next, long count)
{
    while ((next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING) && runs() != count) {
        struct pollfd watched = {PQsocket(conn), next == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};
        if (poll(&watched, 1, 10) > 0)
            next = PQconnectPoll(conn);
    }
    return next;
}

static PGconn *start_until_held(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    CHECK_INT(advance(conn, PGRES_POLLING_WRITING, 1), PGRES_POLLING_READING);
    return conn;
}

static void complete(PGconn *conn, PostgresPollingStatusType next)
{
    if (advance(conn, next, -1) != PGRES_POLLING_OK)
        FAIL("%s", PQerrorMessage(conn));
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

static void held_sigchld_ignored(void)
{
    signal(SIGCHLD, SIG_IGN);
    release();
    log_in();
    CHECK(signal(SIGCHLD, SIG_DFL) == SIG_IGN);
}

/* As a container's first process does, this one adopts orphans. */
static void held_sigchld_and_wait(void)
{
    signal(SIGCHLD, count_signal);
    CHECK_INT(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    PGconn *conn = start_until_held();
    CHECK_INT(wait(NULL), -1);
    CHECK_INT(errno, ECHILD);
    release();
    complete(conn, PGRES_POLLING_READING);
    CHECK_INT(signals, 0);
    CHECK_INT(waitpid(-1, NULL, WNOHANG | __WALL), -1);
}

static void held_polling_goes_on(void)
{
    PGconn *conn = start_until_held();
    struct stat status;

    for (int i = 0; i < 3; i++)
        CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
    CHECK_INT(PQstatus(conn), CONNECTION_AWAITING_RESPONSE);
    CHECK(fstat(PQsocket(conn), &status) == 0 && S_ISSOCK(status.st_mode));
    CHECK_INT(poll(&(struct pollfd){PQsocket(conn), POLLIN, 0}, 1, 0), 0);
    release();
    complete(conn, PGRES_POLLING_READING);
}

static void held_connects_share_a_run(void)
{
    PGconn *conns[8];
    PostgresPollingStatusType next[LENGTH(conns)];

    PQfinish(start_until_held());
    for (size_t i = 0; i < LENGTH(conns); i++) {
        conns[i] = PQconnectStart(test_conninfo());
        next[i] = PGRES_POLLING_WRITING;
        /* Only the wait for the command is not on a TCP socket. */
        for (int domain = AF_INET; domain == AF_INET;) {
            wait_for_socket(conns[i], next[i] == PGRES_POLLING_READING ? POLLIN : POLLOUT);
            next[i] = PQconnectPoll(conns[i]);
            CHECK_INT(getsockopt(PQsocket(conns[i]), SOL_SOCKET, SO_DOMAIN, &domain,
                                 &(socklen_t){sizeof domain}), 0);
        }
        CHECK(i == 0 || PQsocket(conns[i]) != PQsocket(conns[i - 1]));
    }
    release();
    for (size_t i = 0; i < LENGTH(conns); i++)
        complete(conns[i], next[i]);
    CHECK_INT(runs(), 1);
}

static void held_child_connects_meanwhile(void)
{
    PGconn *conn = start_until_held();
    pid_t child = fork();

    if (child == 0) {
        release();
        log_in();
        _exit(0);
    }
    complete(conn, PGRES_POLLING_READING);
    expect_success(child);
    CHECK_INT(runs(), 2);
}

static void held_descriptors_are_not_kept(void)
{
    int ends[2];

    CHECK_INT(pipe(ends), 0);
    PGconn *conn = start_until_held();
    close(ends[1]);
    CHECK_INT(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0), 1);
    release();
    complete(conn, PGRES_POLLING_READING);
}

static void daemon_finishes_the_connect(void)
{
    PGconn *conn = start_until_held();
    pid_t parent = getpid();

    if (fork() != 0)
        _exit(0);
    while (getppid() == parent)
        usleep(1000);
    release();
    complete(conn, PGRES_POLLING_READING);
    puts("connected");
}

static void closed_streams(void)
{
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    log_in();
}

static void lifetime(void)
{
    for (clock_skew = 0; clock_skew <= 360; clock_skew += 120) {
        log_in();
        printf("%ld\n", runs());
    }
}

static void time_limit(void)
{
    signal(SIGCHLD, count_signal);
    CHECK_INT(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    PGconn *conn = PQconnectdb(test_conninfo());
    fputs(PQerrorMessage(conn), stdout);
    PQfinish(conn);
    CHECK_INT(signals, 0);
    check_no_children();
}

static void reset(void)
{
    PGconn *conn = connect_to_server();
    FILE *token = fopen("token", "w");

    EXEC(conn, "ALTER USER by_scram PASSWORD 'second'");
    fputs("second", token);
    fclose(token);
    PQreset(conn);
    EXEC(conn, "SELECT 1");
    PQfinish(conn);
}

/* Searches every thread's heap. The text is given backwards, so that we hold no copy of it. */
static bool is_in_memory(const char *backwards)
{
    size_t length = strlen(backwards);
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *from, *to;
    bool is_found = false;

    while (fgets(line, sizeof line, maps)) {
        if (!strstr(line, " rw-p ") || strstr(line, "[stack]"))
            continue;
        CHECK_INT(sscanf(line, "%p-%p", (void **) &from, (void **) &to), 2);
        for (char *end = from + length - 1; end < to; end++) {
            size_t same = 0;
            while (same < length && *(end - same) == backwards[same])
                same++;
            is_found |= same == length;
        }
    }
    fclose(maps);
    return is_found;
}

/* Prints all that the program can learn from the connection. */
static void secrecy(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    PQconninfoOption *options = PQconninfo(conn);

    for (PQconninfoOption *option = options; option->keyword; option++)
        print_string(option->keyword, option->val);
    PQconninfoFree(options);
    print_string("PQpass", PQpass(conn));
    print_string("error", PQerrorMessage(conn));
    /* Memory must not be unmapped during the search, so the helper thread has to end first. */
    for (struct stat status; stat("/proc/self/task", &status) == 0 && status.st_nlink > 3;)
        usleep(1000);
    print_string("in memory", is_in_memory(argument(0)) ? "yes" : "no");
    PQfinish(conn);
}

static void privileged(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    printf("%lu %s\n", getauxval(AT_SECURE), PQerrorMessage(conn));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(held_sigchld_ignored), SCENARIO(held_sigchld_and_wait),
          SCENARIO(held_polling_goes_on), SCENARIO(held_connects_share_a_run),
          SCENARIO(held_child_connects_meanwhile), SCENARIO(held_descriptors_are_not_kept),
          SCENARIO(daemon_finishes_the_connect), SCENARIO(closed_streams), SCENARIO(lifetime),
          SCENARIO(time_limit), SCENARIO(reset), SCENARIO(secrecy), SCENARIO(privileged))
