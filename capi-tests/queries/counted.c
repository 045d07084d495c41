/* Commands for the log's `error` and `stats` lines. tests/queries/test_log_counts.py reads them. */

#include "support/test.h"
#include "support/usage.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static PGconn *connections[2];

static const char *after(const char *line, const char *command)
{
    return strncmp(line, command, strlen(command)) == 0 ? line + strlen(command) : NULL;
}

/* Runs each line of standard input: SQL, or one of the commands below. */
static void script(void)
{
    PGconn **conn = &connections[0];
    char *line = NULL;
    const char *rest;
    size_t room;

    while (getline(&line, &room, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        if ((rest = after(line, "\\connect"))) {
            *conn = connect_with(rest);
        } else if (after(line, "\\switch")) {
            conn = &connections[conn == &connections[0]];
        } else if (after(line, "\\finish")) {
            PQfinish(*conn);
        } else if ((rest = after(line, "\\prepare "))) {
            PQclear(PQprepare(*conn, "s1", rest, 0, NULL));
        } else if (after(line, "\\execute")) {
            PQclear(PQexecPrepared(*conn, "s1", 0, NULL, NULL, NULL, 0));
        } else if ((rest = after(line, "\\extended "))) {
            PQclear(PQexecParams(*conn, rest, 0, NULL, NULL, NULL, NULL, 0));
        } else if (after(line, "\\heap")) {
            printf("%ld\n", current_usage().heap);
            fflush(stdout);
        } else if (after(line, "\\_exit")) {
            _exit(0);
        } else {
            PQclear(PQexec(*conn, line));
        }
    }
    free(line);
}

static void repeat(PGconn *conn, const char *sql, int count)
{
    while (count-- > 0)
        PQclear(PQexec(conn, sql));
}

static void *work(void *unused)
{
    PGconn *conn = connect_to_server();

    repeat(conn, "SELECT 1", 200);
    repeat(conn, "SELECT 1 / 0", 100);
    PQfinish(conn);
    return unused;
}

static void in_child(PGconn *inherited)
{
    int status;

    if (fork() == 0) {
        if (inherited)
            repeat(inherited, "SELECT 1", 7);
        else
            work(NULL);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

/* The children are forked while four threads count. The last takes a connection over. */
static void threads_and_forks(void)
{
    PGconn *conn = connect_to_server();
    pthread_t threads[4];

    repeat(conn, "SELECT 1", 5);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_create(&threads[i], NULL, work, NULL), 0);
    in_child(NULL);
    in_child(NULL);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    in_child(conn);
    printf("%d\n", getpid());
}

/* Marks the queries for strace. */
static void between_marks(void)
{
    PGconn *conn = connect_to_server();

    repeat(conn, "SELECT 1", 10);
    getppid();
    repeat(conn, "SELECT 1", 500);
    getppid();
    PQfinish(conn);
}

static void leave(int signal)
{
    exit(signal == SIGUSR1 ? 0 : 1);
}

/* strace sends the signal while the counts are being written. */
static void exit_in_a_signal_handler(void)
{
    PGconn *conn = connect_to_server();

    repeat(conn, "SELECT 1", 1);
    signal(SIGUSR1, leave);
    PQfinish(conn);
    FAIL("no signal came");
}

SCENARIOS(SCENARIO(script), SCENARIO(threads_and_forks), SCENARIO(between_marks),
          SCENARIO(exit_in_a_signal_handler))
