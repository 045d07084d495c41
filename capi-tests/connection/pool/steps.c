/* Takes the steps in its arguments, and prints what a program would see. A step that is not named
 * here is SQL. */

#include "common.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static PGconn *conn;
static int backend_pid;
static const char *passphrase;
static _Atomic long seconds_skipped;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int returned = syscall(SYS_clock_gettime, clock, time);

    time->tv_sec += clock == CLOCK_MONOTONIC ? seconds_skipped : 0;
    return returned;
}

static int give_passphrase(char *buffer, int size, PGconn *unused)
{
    (void) unused;
    return snprintf(buffer, size, "%s", passphrase);
}

/* The rest of the step, if it begins with this word. */
static const char *after(const char *step, const char *word)
{
    size_t length = strlen(word);

    if (strncmp(step, word, length) != 0 || (step[length] && step[length] != ' '))
        return NULL;
    return step + length + (step[length] == ' ');
}

static void print_facts(void)
{
    static const char *const parameters[] = {
        "application_name", "client_encoding", "DateStyle", "default_transaction_read_only",
        "IntervalStyle", "is_superuser", "search_path", "session_authorization",
        "standard_conforming_strings", "TimeZone",
    };

    for (size_t i = 0; i < LENGTH(parameters); i++)
        print_string(parameters[i], PQparameterStatus(conn, parameters[i]));
    for (const char *const *name = PQsslAttributeNames(conn); *name; name++)
        print_string(*name, PQsslAttribute(conn, *name));
    printf("%s %s %s %s %s\n", PQhost(conn), PQhostaddr(conn), PQport(conn), PQuser(conn),
           PQpass(conn));
    SHOW_INT(PQsslInUse(conn));
    SHOW_INT(PQconnectionUsedPassword(conn));
    SHOW_INT(PQconnectionNeedsPassword(conn));
    SHOW_INT(PQfullProtocolVersion(conn));
    SHOW_INT(PQserverVersion(conn));
    SHOW_INT(PQtransactionStatus(conn));
    SHOW_INT(PQclientEncoding(conn));
    SHOW_INT(PQisnonblocking(conn));

    char escaped[16];
    PQescapeString(escaped, "\\", 1);
    SHOW_STR(escaped);
}

static void run_sql(const char *sql)
{
    PGresult *result = PQexec(conn, sql);
    PGnotify *notification = PQnotifies(conn);

    print_and_clear(result);
    if (notification)
        SHOW_STR(notification->relname);
    PQfreemem(notification);
}

static void take(const char *step)
{
    const char *rest;

    if ((rest = after(step, "new")) || (rest = after(step, "reused"))) {
        PQfinish(conn);
        conn = connect_expecting(step[0] == 'r', rest);
        backend_pid = PQbackendPID(conn);
    } else if ((rest = after(step, "refused")) || (rest = after(step, "either"))) {
        PQfinish(conn);
        conn = try_to_connect(rest);
        CHECK_INT(PQstatus(conn), step[0] == 'r' ? CONNECTION_BAD : CONNECTION_OK);
    } else if (after(step, "finish")) {
        PQfinish(conn);
        conn = NULL;
    } else if ((rest = after(step, "other"))) {
        PGconn *other = connect_with(getenv("OXIPQ_POOL") ? "oxipq_pool=0" : "");
        char *sql;

        CHECK(asprintf(&sql, rest, backend_pid) > 0);
        EXEC(other, sql);
        free(sql);
        PQfinish(other);
    } else if ((rest = after(step, "send"))) {
        CHECK(PQsendQuery(conn, rest));
    } else if ((rest = after(step, "extended"))) {
        print_and_clear(PQexecParams(conn, rest, 0, NULL, NULL, NULL, NULL, 0));
    } else if ((rest = after(step, "prepare"))) {
        print_and_clear(PQprepare(conn, "s", rest, 0, NULL));
    } else if (after(step, "execute")) {
        print_and_clear(PQexecPrepared(conn, "s", 0, NULL, NULL, NULL, 0));
    } else if ((rest = after(step, "pipeline"))) {
        enter_pipeline(conn);
        SEND(conn, rest);
        CHECK(PQpipelineSync(conn));
        EXPECT_ONLY(conn, PGRES_TUPLES_OK);
        EXPECT_SYNC(conn);
        CHECK(PQexitPipelineMode(conn));
    } else if ((rest = after(step, "hook"))) {
        passphrase = rest;
        PQsetSSLKeyPassHook_OpenSSL(give_passphrase);
    } else if (after(step, "collect")) {
        for (PGresult *result; (result = PQgetResult(conn));)
            print_and_clear(result);
    } else if ((rest = after(step, "env"))) {
        CHECK_INT(putenv((char *) rest), 0);
    } else if ((rest = after(step, "shell"))) {
        CHECK_INT(system(rest), 0);
    } else if ((rest = after(step, "skip"))) {
        seconds_skipped += atol(rest);
    } else if (after(step, "freeze")) {
        freeze(conn);
    } else if (after(step, "thaw")) {
        thaw(backend_pid);
    } else if (after(step, "gone")) {
        wait_until_gone(backend_pid);
    } else if (after(step, "facts")) {
        print_facts();
    } else {
        run_sql(step);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++)
        take(argv[i]);
    PQfinish(conn);
    return 0;
}
