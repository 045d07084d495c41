/*
 * Serves requests over one pipelined connection, and outlives that connection. It reconnects,
 * prepares its statements each time, and gives every request exactly one outcome by its deadline:
 *
 *     ok       it was committed
 *     failed   it was refused, and changed nothing
 *     expired  it had no answer in time, and changed nothing
 *     unknown  it may have been committed, or may yet be
 *
 * Each line of input is a request, and each line of output starts with a request's number.
 *
 *     cc -o service service.c $(pkg-config --cflags --libs libpq)
 *     psql -c 'CREATE TABLE accounts AS SELECT 1 AS id, 0 AS balance'
 *     printf 'deposit 1 50\nbalance 1\n' | DSN='host=localhost' ./service [TIMEOUT_MS]
 */

#define _GNU_SOURCE 1

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include <libpq-fe.h>

enum { MOST_PARAMETERS = 2, MOST_REQUESTS = 256, FIRST_BACKOFF_MS = 20, LAST_BACKOFF_MS = 1000 };

typedef struct {
    const char *name, *sql;
    int parameters;
    bool read_only; /* so it is safe to send again after a loss */
} Statement;

static const Statement STATEMENTS[] = {
    {"balance", "SELECT balance FROM accounts WHERE id = $1", 1, true},
    {"deposit", "UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance", 2,
     false},
    {0},
};

typedef struct Request {
    STAILQ_ENTRY(Request) next;
    long number;
    const Statement *statement;
    const char *values[MOST_PARAMETERS];
    int64_t deadline;
    PGresult *result; /* held until the request's sync point confirms it */
    bool answered;
    char line[]; /* the values point into it */
} Request;

typedef STAILQ_HEAD(, Request) Queue;

typedef struct {
    const char *dsn;
    int timeout_ms, backoff_ms;
    PGconn *conn;
    enum { DOWN, CONNECTING, PREPARING, READY } state;
    short events;  /* what to wait for on the socket */
    int64_t timer; /* when DOWN, the time to reconnect; otherwise, the time to give up */
    Queue unsent;
    Queue sent; /* results come in this order, which is all that matches them to requests */
    int requests; /* in both queues */
} Client;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* Outcomes */

/* A real program would call the request's callback here. */
static void answer(Request *request, const char *outcome, const char *detail)
{
    if (!request->answered)
        printf("%ld %s: %.*s\n", request->number, outcome, (int) strcspn(detail, "\n"), detail);
    request->answered = true;
}

static void answer_from_result(Request *request)
{
    const PGresult *result = request->result;

    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        answer(request, "ok", PQntuples(result) ? PQgetvalue(result, 0, 0) : "no row");
    else if (PQresultErrorField(result, PG_DIAG_SOURCE_FILE)) /* Only the server sets it. */
        answer(request, "failed", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    else /* The library's own error, such as a lack of memory, does not stop the commit. */
        answer(request, "unknown", PQresultErrorMessage(result));
}

static Request *take_first(Queue *queue)
{
    Request *request = STAILQ_FIRST(queue);

    if (request)
        STAILQ_REMOVE_HEAD(queue, next);
    return request;
}

static void release(Client *client, Request *request)
{
    PQclear(request->result);
    free(request);
    client->requests--;
}

/* The connection */

static void disconnect(Client *client, const char *reason)
{
    Queue again = STAILQ_HEAD_INITIALIZER(again);

    warnx("disconnected: %.*s", (int) strcspn(reason, "\n"), reason);
    for (Request *request; (request = take_first(&client->sent));) {
        if (request->statement->read_only && !request->answered) {
            PQclear(request->result);
            request->result = NULL;
            STAILQ_INSERT_TAIL(&again, request, next);
        } else {
            answer(request, "unknown", "the connection was lost");
            release(client, request);
        }
    }
    STAILQ_CONCAT(&again, &client->unsent);
    STAILQ_CONCAT(&client->unsent, &again);

    PQfinish(client->conn);
    client->conn = NULL;
    client->state = DOWN;
    /* The random part keeps many clients from coming back at the same moment. */
    client->timer = now_ms() + client->backoff_ms / 2 + random() % (client->backoff_ms / 2);
    client->backoff_ms *= 2;
    if (client->backoff_ms > LAST_BACKOFF_MS)
        client->backoff_ms = LAST_BACKOFF_MS;
}

static void restart_timer(Client *client)
{
    client->timer = now_ms() + client->timeout_ms;
}

static bool start_connecting(Client *client)
{
    client->conn = PQconnectStart(client->dsn);
    client->state = CONNECTING;
    client->events = POLLOUT;
    restart_timer(client); /* PQconnectPoll() ignores connect_timeout. */
    return PQstatus(client->conn) != CONNECTION_BAD;
}

/* Settings and prepared statements end with their connection, so each new one gets them again. */
static bool start_preparing(Client *client)
{
    PGconn *conn = client->conn;
    char set[64];

    /* The server ends a slow statement before we would give up on the whole connection. */
    snprintf(set, sizeof set, "SET statement_timeout = %d", client->timeout_ms / 2);
    client->state = PREPARING;
    if (PQsetnonblocking(conn, 1) != 0 || !PQenterPipelineMode(conn) ||
        !PQsendQueryParams(conn, set, 0, NULL, NULL, NULL, NULL, 0))
        return false;
    for (const Statement *statement = STATEMENTS; statement->name; statement++) {
        if (!PQsendPrepare(conn, statement->name, statement->sql, 0, NULL))
            return false;
    }
    return PQsendPipelineSync(conn);
}

static bool continue_connecting(Client *client)
{
    PostgresPollingStatusType status = PQconnectPoll(client->conn);

    client->events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return status == PGRES_POLLING_OK ? start_preparing(client) : status != PGRES_POLLING_FAILED;
}

/* The sync after each request makes it a transaction of its own, so an error affects no other. */
static bool send_requests(Client *client)
{
    for (Request *request; client->state == READY && (request = take_first(&client->unsent));) {
        const Statement *statement = request->statement;

        if (STAILQ_EMPTY(&client->sent))
            restart_timer(client);
        /* Any sending call may write, so the request counts as sent from here on. */
        STAILQ_INSERT_TAIL(&client->sent, request, next);
        if (!PQsendQueryPrepared(client->conn, statement->name, statement->parameters,
                                 request->values, NULL, NULL, 0) ||
            !PQsendPipelineSync(client->conn))
            return false;
    }

    int unwritten = PQflush(client->conn);
    /* Always wait for input too. A server that cannot send stops reading. */
    client->events = unwritten ? POLLIN | POLLOUT : POLLIN;
    return unwritten >= 0;
}

static bool awaits_results(const Client *client)
{
    return client->state == PREPARING || !STAILQ_EMPTY(&client->sent);
}

static bool on_preparing_result(Client *client, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    PQclear(result);
    if (status == PGRES_PIPELINE_SYNC) {
        client->state = READY;
        client->backoff_ms = FIRST_BACKOFF_MS;
    }
    return status != PGRES_FATAL_ERROR;
}

/* The commit happens at the sync point. If it fails, its error comes after the rows. */
static void on_request_result(Client *client, PGresult *result)
{
    Request *request = STAILQ_FIRST(&client->sent);

    if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
        PQclear(result);
        answer_from_result(request);
        release(client, take_first(&client->sent));
        restart_timer(client);
    } else {
        PQclear(request->result);
        request->result = result;
    }
}

/* PQgetResult() never waits after PQisBusy() has said no. */
static bool take_results(Client *client)
{
    /* PQisBusy() comes first, because it also passes on the notices of an idle connection. */
    while (!PQisBusy(client->conn) && awaits_results(client)) {
        PGresult *result = PQgetResult(client->conn);

        /* NULL ends the results of one command. On a lost connection, it ends them all. */
        if (!result) {
            if (PQstatus(client->conn) == CONNECTION_BAD)
                return false;
        } else if (client->state == READY) {
            on_request_result(client, result);
        } else if (!on_preparing_result(client, result)) {
            return false;
        }
    }
    return true;
}

/* Does all that can be done without waiting. Returns false if the connection has failed. */
static bool advance(Client *client, bool socket_is_ready)
{
    if (client->state == DOWN)
        return now_ms() < client->timer || start_connecting(client);
    if (socket_is_ready && client->state == CONNECTING) {
        if (!continue_connecting(client))
            return false;
    } else if (socket_is_ready && !PQconsumeInput(client->conn)) {
        return false;
    }
    /* Results come last: sending may read input, which poll() will not report again. */
    return client->state == CONNECTING || (send_requests(client) && take_results(client));
}

/* Deadlines */

static bool timer_runs(const Client *client)
{
    return client->state != READY || awaits_results(client);
}

static void enforce_deadlines(Client *client)
{
    int64_t now = now_ms();
    Request *request;

    /* A late request keeps its place, or its result would be taken for the next one's. */
    STAILQ_FOREACH(request, &client->sent, next) {
        const char *outcome = request->statement->read_only ? "expired" : "unknown";

        if (request->deadline <= now)
            answer(request, outcome, "no reply in time");
    }
    if (client->state != DOWN && timer_runs(client) && client->timer <= now)
        disconnect(client, "the server does not answer");
    while ((request = STAILQ_FIRST(&client->unsent)) && request->deadline <= now) {
        answer(request, "expired", "no connection in time");
        release(client, take_first(&client->unsent));
    }
}

/* How long poll() may wait. The requests are in the order of their deadlines. */
static int time_to_wait(const Client *client)
{
    const Request *oldest = STAILQ_FIRST(&client->sent);

    if (client->state == READY && !STAILQ_EMPTY(&client->unsent))
        return 0;
    if (!timer_runs(client))
        return -1;
    while (oldest && oldest->answered)
        oldest = STAILQ_NEXT(oldest, next);
    if (!oldest)
        oldest = STAILQ_FIRST(&client->unsent);

    int64_t until = oldest && oldest->deadline < client->timer ? oldest->deadline : client->timer;
    int64_t left = until - now_ms();
    return left > 0 ? left : 0;
}

/* Input. A real program would get its requests from its own clients. */

static bool parse(Request *request)
{
    const char *blanks = " \t\r", *name = strtok(request->line, blanks);
    const Statement *statement = STATEMENTS;

    while (statement->name && !(name && strcmp(name, statement->name) == 0))
        statement++;
    request->statement = statement;
    for (int i = 0; i < statement->parameters; i++) {
        if (!(request->values[i] = strtok(NULL, blanks)))
            return false;
    }
    return statement->name && !strtok(NULL, blanks);
}

static void submit(Client *client, const char *line, size_t length)
{
    static long submitted;
    Request *request = calloc(1, sizeof *request + length + 1);

    if (!request)
        err(1, "calloc");
    memcpy(request->line, line, length);
    request->number = ++submitted;
    request->deadline = now_ms() + client->timeout_ms;
    client->requests++;
    if (parse(request)) {
        STAILQ_INSERT_TAIL(&client->unsent, request, next);
    } else {
        answer(request, "failed", "expected \"balance ID\" or \"deposit ID AMOUNT\"");
        release(client, request);
    }
}

/* Submits each line that has arrived whole. Returns false at the end of the input. */
static bool read_requests(Client *client)
{
    static char buffer[1024];
    static size_t used;
    char *line = buffer;

    if (used == sizeof buffer) {
        warnx("a line is too long, so the rest of the input is not read");
        return false;
    }
    ssize_t got = read(STDIN_FILENO, buffer + used, sizeof buffer - used);
    if (got <= 0) {
        if (got < 0)
            warn("read");
        else if (used > 0)
            submit(client, buffer, used);
        return false;
    }
    used += got;
    for (char *end; (end = memchr(line, '\n', used)); line = end + 1) {
        submit(client, line, end - line);
        used -= end + 1 - line;
    }
    memmove(buffer, line, used);
    return true;
}

int main(int argc, char **argv)
{
    Client client = {
        .dsn = getenv("DSN") ? getenv("DSN") : "",
        .timeout_ms = argc > 1 ? atoi(argv[1]) : 5000,
        .backoff_ms = FIRST_BACKOFF_MS,
        .unsent = STAILQ_HEAD_INITIALIZER(client.unsent),
        .sent = STAILQ_HEAD_INITIALIZER(client.sent),
    };
    bool has_input = true;

    if (client.timeout_ms < 2)
        errx(2, "usage: DSN=conninfo %s [TIMEOUT_MS]", argv[0]);
    srandom(getpid());
    while (has_input || client.requests > 0) {
        /* poll() skips a descriptor of -1. Leaving input unread bounds our memory. */
        struct pollfd watched[] = {
            {has_input && client.requests < MOST_REQUESTS ? STDIN_FILENO : -1, POLLIN, 0},
            {PQsocket(client.conn), client.events, 0},
        };

        if (poll(watched, 2, time_to_wait(&client)) < 0 && errno != EINTR)
            err(1, "poll");
        if (watched[0].revents)
            has_input = read_requests(&client);
        if (!advance(&client, watched[1].revents))
            disconnect(&client, PQerrorMessage(client.conn));
        enforce_deadlines(&client);
        fflush(stdout);
    }
    PQfinish(client.conn);
    return 0;
}
