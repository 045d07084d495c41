#include "common.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>

PGconn *try_to_connect(const char *options)
{
    char *conninfo;

    CHECK(asprintf(&conninfo, "%s %s", test_conninfo(), options) > 0);
    PGconn *conn = (getenv("TEST_POLLING") ? PQconnectStart : PQconnectdb)(conninfo);
    free(conninfo);
    if (!getenv("TEST_POLLING") || PQstatus(conn) == CONNECTION_BAD)
        return conn;
    CHECK(PQstatus(conn) != CONNECTION_OK);
    for (PostgresPollingStatusType status = PGRES_POLLING_WRITING;
         status == PGRES_POLLING_WRITING || status == PGRES_POLLING_READING;
         status = PQconnectPoll(conn))
        wait_for_socket(conn, status == PGRES_POLLING_WRITING ? POLLOUT : POLLIN);
    return conn;
}

PGconn *connect_expecting(bool is_reused, const char *options)
{
    static int seen[1024];
    static size_t count;
    PGconn *conn = try_to_connect(options);
    size_t index = 0;

    if (PQstatus(conn) != CONNECTION_OK)
        FAIL("%s", PQerrorMessage(conn));
    CHECK_STR(PQerrorMessage(conn), "");
    while (index < count && seen[index] != PQbackendPID(conn))
        index++;
    if ((index < count) != (is_reused && getenv("OXIPQ_POOL")))
        FAIL("a backend was %sreused, with \"%s\"", is_reused ? "not " : "", options);
    CHECK(count < LENGTH(seen));
    seen[count++] = PQbackendPID(conn);
    return conn;
}

void wait_until_gone(int backend_pid)
{
    while (kill(backend_pid, 0) == 0)
        sleep_for(0.002);
}

void check_value(PGconn *conn, const char *sql, const char *value)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_TUPLES_OK);

    CHECK_STR(PQgetvalue(result, 0, 0), value);
    PQclear(result);
}

int count_in_proc(const char *name)
{
    char path[64];
    int count = 0;

    snprintf(path, sizeof path, "/proc/self/%s", name);
    DIR *directory = opendir(path);
    CHECK(directory);
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}
