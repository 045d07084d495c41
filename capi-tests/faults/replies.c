/*
 * Holds a conversation with a server whose every byte is given, and prints one line of all that
 * the caller is told. Each line of input is a case:
 *
 *   CONVERSATION CHUNK ENDING =HEX
 *
 * The bytes arrive CHUNK at a time, and then the connection ends with a "close" or a "reset".
 * Link with intercept/socket.c.
 */

#include "support/intercept/socket.h"
#include "support/test.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_BYTES = 4096, MOST_FUTILE_CALLS = 100, MOST_RESULTS = 100 };

static const char GREETING[] = "R\0\0\0\10\0\0\0\0Z\0\0\0\5I";

static struct {
    const char *next, *end;
    size_t chunk;
    bool is_reset;
    int futile_calls, results;
} peer;

static void count_call(void)
{
    if (++peer.futile_calls > MOST_FUTILE_CALLS)
        FAIL("the library spins");
}

static ssize_t hand_over(void *buffer, size_t size)
{
    size_t count = peer.end - peer.next;

    count_call();
    if (count == 0) {
        errno = ECONNRESET;
        return peer.is_reset ? -1 : 0;
    }
    count = MIN(count, MIN(size, peer.chunk));
    memcpy(buffer, peer.next, count);
    peer.next += count;
    peer.futile_calls = 0;
    return count;
}

static ssize_t swallow(int fd, const struct iovec *parts, size_t count)
{
    size_t total = 0;

    (void) fd;
    while (count-- > 0)
        total += parts[count].iov_len;
    return total;
}

static int always_ready(int events, int timeout)
{
    (void) timeout;
    count_call();
    return events & (POLLIN | POLLOUT);
}

static void say(const char *label, const char *text)
{
    printf(" | %s ", label);
    print_quoted(text, text ? strlen(text) : 0);
}

static void say_notice(void *unused, const char *message)
{
    (void) unused;
    say("notice", message);
}

/* Prints and clears. */
static ExecStatusType say_result(PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    if (++peer.results > MOST_RESULTS)
        FAIL("the results never end");
    say(result ? PQresStatus(status) : "NULL",
        status == PGRES_FATAL_ERROR ? PQresultErrorMessage(result) : PQcmdStatus(result));
    for (int parameter = 0; parameter < PQnparams(result); parameter++)
        printf(" $%u", PQparamtype(result, parameter));
    for (int column = 0; column < PQnfields(result); column++) {
        const char *name = PQfname(result, column);

        putchar(' ');
        print_quoted(name, name ? strlen(name) : 0);
        for (int row = 0; row < PQntuples(result); row++) {
            putchar(':');
            print_quoted(PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column),
                         PQgetlength(result, row, column));
        }
    }
    PQclear(result);
    return status;
}

static void copy_rows_out(PGconn *conn)
{
    char *row;
    int length;

    while ((length = PQgetCopyData(conn, &row, 0)) > 0) {
        say("row", row);
        PQfreemem(row);
    }
    printf(" | copied %d", length);
}

static void copy_rows_in(PGconn *conn)
{
    printf(" | put %d", PQputCopyData(conn, "1\n", 2));
    printf(" %d", PQputCopyEnd(conn, NULL));
}

/* One command's results, as a careful application takes them. */
static void take_results(PGconn *conn, bool polls)
{
    for (;;) {
        while (polls && PQisBusy(conn) && PQconsumeInput(conn))
            count_call();

        PGresult *result = PQgetResult(conn);
        if (!result)
            return;
        ExecStatusType status = say_result(result);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_BOTH)
            copy_rows_in(conn);
        if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            copy_rows_out(conn);
        if (status == PGRES_PIPELINE_SYNC)
            return;
    }
}

static void startup(PGconn *conn)
{
    PostgresPollingStatusType next;

    while ((next = PQconnectPoll(conn)) != PGRES_POLLING_OK && next != PGRES_POLLING_FAILED)
        count_call();
}

static void exec(PGconn *conn)
{
    say_result(PQexecParams(conn, "", 0, NULL, NULL, NULL, NULL, 0));
}

static void query(PGconn *conn)
{
    CHECK(PQsendQuery(conn, ""));
    take_results(conn, false);
}

static void chunks(PGconn *conn)
{
    CHECK(PQsendQuery(conn, "") && PQsetChunkedRowsMode(conn, 2));
    take_results(conn, true);
}

static void pipeline(PGconn *conn)
{
    CHECK(PQenterPipelineMode(conn));
    CHECK(PQsendPrepare(conn, "", "", 0, NULL) && PQsendDescribePrepared(conn, ""));
    for (int i = 0; i < 4; i++)
        CHECK(PQsendQueryPrepared(conn, "", 0, NULL, NULL, NULL, 0));
    CHECK(PQpipelineSync(conn) && PQsendClosePrepared(conn, "") && PQpipelineSync(conn));
    for (int command = 0; command < 9; command++) {
        printf(" | next command");
        take_results(conn, false);
    }
}

static void call(PGconn *conn)
{
    static int value[MOST_BYTES];
    int length = 0;

    if (say_result(PQfn(conn, 1, value, &length, 0, NULL, 0)) == PGRES_COMMAND_OK && length >= 0)
        print_quoted(value, length);
}

static const struct {
    const char *name;
    void (*hold)(PGconn *);
} CONVERSATIONS[] = {
    {"startup", startup},   {"exec", exec}, {"query", query},   {"chunks", chunks},
    {"pipeline", pipeline}, {"call", call}, {"copy_in", query}, {"copy_out", query},
};

static void supply(const char *bytes, size_t length, size_t chunk, bool is_reset)
{
    peer = (__typeof__(peer)){bytes, bytes + length, chunk, is_reset, 0, 0};
}

static void say_state(PGconn *conn)
{
    /* After a failed start-up, this would have stock parse what is left over. */
    bool is_open = PQstatus(conn) == CONNECTION_OK;
    for (PGnotify *notify; is_open && (notify = PQnotifies(conn)); PQfreemem(notify))
        say("notification", notify->extra);
    say("setting", PQparameterStatus(conn, "setting"));
    say("log", PQerrorMessage(conn));
    printf(" | %s", PQstatus(conn) == CONNECTION_OK ? "open" : "lost");
}

static void run_case(int listener, char *line)
{
    char name[16], ending[8], bytes[MOST_BYTES];
    size_t chunk, length = 0, index = 0;

    CHECK_INT(sscanf(line, "%15s %zu %7s", name, &chunk, ending), 3);
    for (const char *hex = strchr(line, '=') + 1; *hex > ' '; hex += 2)
        bytes[length++] = strtol((char[]){hex[0], hex[1], 0}, NULL, 16);
    while (strcmp(CONVERSATIONS[index].name, name) != 0)
        CHECK(++index < LENGTH(CONVERSATIONS));
    void (*hold)(PGconn *) = CONVERSATIONS[index].hold;

    PGconn *conn = PQconnectStart("host=/proc/self/cwd port=1 user=u password=p");
    CHECK(PQsocket(conn) >= 0);
    int other_end = accept(listener, NULL, NULL);
    intercept(PQsocket(conn), (Hooks){swallow, hand_over, always_ready});
    PQsetNoticeProcessor(conn, say_notice, NULL);
    if (hold != startup) {
        supply(GREETING, sizeof GREETING - 1, SIZE_MAX, false);
        startup(conn);
        CHECK_INT(PQstatus(conn), CONNECTION_OK);
    }

    supply(bytes, length, chunk, strcmp(ending, "reset") == 0);
    hold(conn);
    say_state(conn);
    putchar('\n');
    PQfinish(conn);
    close(other_end);
}

int main(void)
{
    struct sockaddr_un address = {AF_UNIX, ".s.PGSQL.1"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    char line[2 * MOST_BYTES];

    CHECK_INT(bind(listener, (struct sockaddr *) &address, sizeof address), 0);
    CHECK_INT(listen(listener, 1), 0);
    while (fgets(line, sizeof line, stdin))
        run_case(listener, line);
    return unlink(address.sun_path);
}
