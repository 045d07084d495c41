/*
 * Seeded random walks that use a connection as applications do: with prepared statements, savepoints,
 * reconnects, cancels and forks, while another session changes a table.
 *
 * The network is left alone, so hidden replies come when they come. Nothing printed depends on that.
 * A statement is prepared and used in one step, because its error may come from either call.
 */

#include "support/pipeline.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 120 };

static PGconn *conn, *other;
/* The transaction may hold a lock that the other session would wait for. */
static bool has_touched_fickle;
/* Whether like_rails() has prepared each of its statements. */
static bool is_kept[2];
static int serial;
static struct {
    int local_answers, late_errors, reused_backends;
} counts;

static const char *const texts[] = {
    "SELECT * FROM fickle WHERE a = $1",
    "SELECT * FROM fickle WHERE a = $1",
    "INSERT INTO fickle (a) VALUES ($1) RETURNING *",
    "INSERT INTO work VALUES ($1)",
    "INSERT INTO work VALUES ($1)",
    "SELECT 14 / $1",
    "SELECT n FROM scratch WHERE n = $1",
};

static bool one_in(size_t chances)
{
    return random_below(chances) == 0;
}

/* Gives the last result of the command that was just sent, in one of the ways that drivers wait. */
static PGresult *collect(int sent)
{
    PGresult *last = NULL;
    int way = random_below(3);

    CHECK(sent);
    while (PQflush(conn) == 1)
        wait_for_socket(conn, POLLOUT);
    counts.local_answers += !PQisBusy(conn);
    for (bool must_wait = way == 2;;) {
        for (; must_wait || (way > 0 && PQisBusy(conn)); must_wait = false) {
            wait_for_socket(conn, POLLIN);
            CHECK(PQconsumeInput(conn));
        }
        PGresult *result = PQgetResult(conn);
        if (!result)
            return last;
        PQclear(last);
        last = result;
    }
}

static bool has_failed(const PGresult *result)
{
    return PQresultStatus(result) == PGRES_FATAL_ERROR;
}

static bool show(PGresult *result)
{
    bool has_succeeded = !has_failed(result);

    print_and_clear(result);
    return has_succeeded;
}

static void query(const char *sql)
{
    print_string("sql", sql);
    show(collect(PQsendQuery(conn, sql)));
}

static PGresult *execute(const char *name)
{
    static const char *const values[] = {"7", "07", "2", "2", "0"};
    const char *value = RANDOM_PICK(values);

    has_touched_fickle = true;
    return collect(PQsendQueryPrepared(conn, name, 1, &value, NULL, NULL, 0));
}

/* Only one library may get this far, so it must not use up random numbers. */
static void drop_unseen(const char *name, bool by_sql)
{
    char sql[64];

    snprintf(sql, sizeof sql, "DEALLOCATE %s", name);
    PQclear(by_sql ? PQexec(conn, sql) : PQclosePrepared(conn, name));
}

/* Says whether the statement exists. If not, its error has been printed. */
static bool prepare_and_use(const char *name, bool describes)
{
    const char *text = RANDOM_PICK(texts);
    /* In a failed transaction only a Close works, and a kept statement's name is used again. */
    bool by_sql = one_in(2) && !strstr(name, "kept");
    uint64_t afterwards = random_bits();

    print_string("prepare", text);
    has_touched_fickle = true;
    PGresult *result = collect(PQsendPrepare(conn, name, text, 0, NULL));
    bool is_prepared = !has_failed(result);

    if (is_prepared) {
        PQclear(result);
        result = describes ? collect(PQsendDescribePrepared(conn, name)) : execute(name);
        /* Only a Parse gives an error with a position. */
        if (PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION)) {
            counts.late_errors++;
            is_prepared = false;
            drop_unseen(name, by_sql);
        }
    }
    print_and_clear(result);
    seed_random(afterwards);
    return is_prepared;
}

static void like_pdo(void)
{
    char name[32], sql[64];

    snprintf(name, sizeof name, "pdo_%d", ++serial);
    snprintf(sql, sizeof sql, "DEALLOCATE %s", name);
    if (!prepare_and_use(name, false))
        return;
    if (one_in(2))
        query(sql);
    else
        show(collect(PQsendClosePrepared(conn, name)));
}

static void like_psqlodbc(void)
{
    bool is_in_transaction = PQtransactionStatus(conn) != PQTRANS_IDLE;

    if (is_in_transaction)
        query(one_in(2) ? "SAVEPOINT a" : "SAVEPOINT a;RELEASE a;SAVEPOINT a");
    bool is_prepared = prepare_and_use("plan", true);

    if (!(is_prepared && show(execute("plan"))) && is_in_transaction)
        query("ROLLBACK TO a");
    if (is_prepared)
        query(is_in_transaction ? "SAVEPOINT q;DEALLOCATE \"plan\";RELEASE q" : "DEALLOCATE \"plan\"");
}

static void like_rails(void)
{
    int which = random_below(LENGTH(is_kept));
    const char *name = which ? "kept_1" : "kept_0";

    if (!is_kept[which]) {
        is_kept[which] = prepare_and_use(name, false);
    } else if (one_in(3)) {
        query(which ? "DEALLOCATE kept_1" : "DEALLOCATE PREPARE kept_0");
        is_kept[which] = false;
    } else {
        show(execute(name));
    }
}

static void begin(void)
{
    query("BEGIN");
}

static void savepoint(void)
{
    static const char *const commands[] = {
        "SAVEPOINT a", "SAVEPOINT a", "SAVEPOINT b",   "RELEASE a;SAVEPOINT a", "RELEASE a",
        "RELEASE b",   "ROLLBACK TO a", "ROLLBACK TO a", "ROLLBACK TO b",         "SELECT; SAVEPOINT b",
    };

    query(RANDOM_PICK(commands));
}

/* After a hidden failure a COMMIT gets the error, where stock's has the tag ROLLBACK. */
static void end(void)
{
    if (one_in(3)) {
        query("ROLLBACK");
    } else {
        PGresult *result = collect(PQsendQuery(conn, "COMMIT"));

        print_string("committed", has_failed(result) ? "ROLLBACK" : PQcmdStatus(result));
        PQclear(result);
    }
    has_touched_fickle = false;
}

static void change_the_session(void)
{
    static const char *const commands[] = {
        "SET search_path = other, public",
        "RESET search_path",
        "SET TimeZone = 'Asia/Tokyo'",
        "SELECT pg_advisory_lock_shared(1)",
        "LISTEN channel",
        "DEALLOCATE ALL",
        "DISCARD ALL",
        "PREPARE kept_0 (int) AS SELECT -$1",
    };

    query(RANDOM_PICK(commands));
}

static void look_around(void)
{
    query("SELECT (SELECT array_agg(n ORDER BY n) FROM work),"
          "  (SELECT array_agg(name ORDER BY name) FROM pg_prepared_statements),"
          "  (SELECT count(*) FROM pg_cursors), ARRAY(SELECT pg_listening_channels()),"
          "  (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),"
          "  current_setting('search_path'), current_setting('TimeZone')");
}

static void pipeline(void)
{
    const char *value = "2";

    has_touched_fickle = true;
    enter_pipeline(conn);
    SEND(conn, "INSERT INTO work VALUES (5)");
    if (one_in(2))
        CHECK(PQsendQueryPrepared(conn, "kept_1", 1, &value, NULL, NULL, 0));
    else
        SEND(conn, "ROLLBACK TO a");
    CHECK(PQpipelineSync(conn));
    for (int results = 0; results < 5; results++)
        print_and_clear(PQgetResult(conn));
    CHECK(PQexitPipelineMode(conn));
}

static void change_from_outside(void)
{
    static const char *const commands[] = {
        "DROP TABLE IF EXISTS fickle",
        "CREATE TABLE IF NOT EXISTS fickle AS SELECT 7 AS a",
        "CREATE TABLE IF NOT EXISTS fickle AS SELECT 7 AS a",
        "ALTER TABLE IF EXISTS fickle ALTER a TYPE text",
        "ALTER TABLE IF EXISTS fickle ALTER a TYPE int USING length(a::text)",
    };

    if (PQtransactionStatus(conn) == PQTRANS_IDLE || !has_touched_fickle)
        EXEC(other, RANDOM_PICK(commands));
}

static void cancel(void)
{
    if (PQtransactionStatus(conn) == PQTRANS_INERROR)
        return;
    PQclear(CHECK_STATUS(PQprepare(conn, "", "SELECT pg_sleep(60)", 0, NULL), PGRES_COMMAND_OK));
    CHECK(PQsendQueryPrepared(conn, "", 0, NULL, NULL, NULL, 0) && PQflush(conn) == 0);
    wait_for_backend(conn, "PgSleep", other);
    CHECK(PQrequestCancel(conn));
    EXPECT_ERROR(conn, "57014");
}

static void connect_anew(void)
{
    conn = connect_to_server();
    has_touched_fickle = is_kept[0] = is_kept[1] = false;
}

static void reconnect(void)
{
    int backend = PQbackendPID(conn);

    if (one_in(5)) {
        PQreset(conn);
        has_touched_fickle = is_kept[0] = is_kept[1] = false;
    } else {
        PQfinish(conn);
        connect_anew();
    }
    counts.reused_backends += PQbackendPID(conn) == backend;
    SHOW_STR(PQparameterStatus(conn, "TimeZone"));
}

/* The child takes a turn on its parent's connection, or has one of its own. */
static void fork_a_child(void)
{
    bool takes_a_turn = PQtransactionStatus(conn) == PQTRANS_IDLE && one_in(2);
    int status;

    CHECK_INT(fflush(stdout), 0);
    pid_t child = fork();
    if (child == 0) {
        if (!takes_a_turn)
            connect_anew();
        like_pdo();
        like_pdo();
        if (!takes_a_turn)
            PQfinish(conn);
        _exit(fflush(stdout));
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    serial += 2;
}

static void change_mode(void)
{
    CHECK_INT(PQsetnonblocking(conn, one_in(2)), 0);
}

/* How likely each step is outside a transaction, in one, and in a failed one. */
static const struct {
    void (*take)(void);
    const char *name;
    int weight[3];
} steps[] = {
#define STEP(function, ...) {function, #function, {__VA_ARGS__}}
    STEP(like_pdo, 25, 20, 5),      STEP(like_psqlodbc, 15, 20, 3),
    STEP(like_rails, 12, 10, 3),    STEP(begin, 20, 1, 1),
    STEP(savepoint, 1, 25, 25),     STEP(end, 1, 12, 40),
    STEP(change_the_session, 5, 2, 1), STEP(look_around, 6, 6, 1),
    STEP(pipeline, 2, 3, 1),        STEP(change_from_outside, 10, 8, 1),
    STEP(cancel, 1, 1, 1),          STEP(reconnect, 7, 1, 1),
    STEP(fork_a_child, 2, 1, 1),    STEP(change_mode, 2, 2, 1),
};

static void take_random_step(void)
{
    PGTransactionStatusType status = PQtransactionStatus(conn);
    int situation = status == PQTRANS_IDLE ? 0 : status == PQTRANS_INTRANS ? 1 : 2, total = 0;
    size_t chosen = 0;

    for (size_t i = 0; i < LENGTH(steps); i++)
        total += steps[i].weight[situation];
    for (int roll = random_below(total); roll >= steps[chosen].weight[situation]; chosen++)
        roll -= steps[chosen].weight[situation];
    printf("> %s\n", steps[chosen].name);
    steps[chosen].take();
    printf("  status %d, transaction %d\n", PQstatus(conn), PQtransactionStatus(conn));
}

/* Arguments: the first seed, and how many. Says on stderr how often the settings came into play. */
static void walks(void)
{
    other = connect_to_server();
    EXEC(other, "SET client_min_messages = warning");
    for (long seed = number_argument(0); seed < number_argument(0) + number_argument(1); seed++) {
        printf("=== seed %ld\n", seed);
        seed_random(seed);
        serial = 0;
        EXEC(other, "DROP TABLE IF EXISTS fickle, work, other.scratch;"
                    "CREATE TABLE fickle AS SELECT 7 AS a; CREATE TABLE work (n int);"
                    "CREATE TABLE other.scratch AS SELECT 2 AS n");
        connect_anew();
        for (int step = 0; step < STEPS; step++)
            take_random_step();
        PQfinish(conn);
        show(PQexec(other, "SELECT array_agg(n ORDER BY n) FROM work"));
    }
    fprintf(stderr, "%d %d %d\n", counts.local_answers, counts.late_errors, counts.reused_backends);
    PQfinish(other);
}

SCENARIOS(SCENARIO(walks))
