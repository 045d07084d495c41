/* Threads and forked children connect while the settings file turns good and bad. */

#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool is_over;

static void replace_file(const char *contents)
{
    FILE *file = fopen("new", "w");
    fputs(contents, file);
    fclose(file);
    CHECK_INT(chmod("new", 0644), 0);
    CHECK_INT(rename("new", getenv("OXIPQ_CONFIG")), 0);
}

static void expect_the_limit(void)
{
    PGconn *conn = connect_to_server();
    PQclear(CHECK_STATUS(PQexec(conn, "SELECT 1"), PGRES_FATAL_ERROR));
    PQfinish(conn);
}

static void *keep_connecting(void *unused)
{
    while (!is_over)
        expect_the_limit();
    return unused;
}

static void churn(void)
{
    pthread_t threads[2];

    expect_the_limit();
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_INT(pthread_create(&threads[i], NULL, keep_connecting, NULL), 0);
    for (int round = 0; round < 10; round++) {
        replace_file(round % 2 ? "max_result_bytes = 2" : "bad");
        pid_t child = fork();
        if (child == 0) {
            expect_the_limit();
            _exit(0);
        }
        int status;
        CHECK_INT(waitpid(child, &status, 0), child);
        CHECK_INT(status, 0);
    }
    is_over = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

SCENARIOS(SCENARIO(churn))
