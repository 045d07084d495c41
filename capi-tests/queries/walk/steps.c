#include "steps.h"

#include "network.h"
#include "statements.h"

/* What the last result said the connection is doing. It only steers the choice of steps. */
static enum { QUERYING, COPYING_IN, COPYING_OUT } activity;
static bool may_be_within_a_row;
/* Set only by exercise_shortcuts(). */
static PGconn *other_session;

static bool one_in(size_t chances)
{
    return random_below(chances) == 0;
}

static const char *shown(const char *label, const char *text)
{
    print_string(label, text);
    return text;
}

static const char *some_sql(void)
{
    if (other_session && !one_in(3))
        return shown("sql", one_in(4) ? RANDOM_PICK(changing) : RANDOM_PICK(transactional));

    size_t roll = random_below(100);

    return shown("sql", roll < 70   ? RANDOM_PICK(fruitful)
                        : roll < 83 ? RANDOM_PICK(failing)
                        : roll < 90 ? RANDOM_PICK(multiple)
                        : roll < 99 ? RANDOM_PICK(copying)
                                    : NULL);
}

static const char *some_statement_name(void)
{
    static const char *const names[] = {"", "", "a", "a", "b", "known", "known", "known", NULL};

    return shown("name", RANDOM_PICK(names));
}

static const char *some_portal_name(void)
{
    static const char *const names[] = {"", "portal", "portal", "portal", NULL};

    return shown("name", RANDOM_PICK(names));
}

typedef struct {
    int count, length, format, result_format;
    const char *value;
    Oid type;
} Parameters;

static Parameters some_parameters(int count)
{
    static const char *const values[] = {"7", "1234", "", "caf\xc3\xa9", NULL};
    static const int bad_counts[] = {-1, 65536};
    Parameters chosen;

    chosen.count = one_in(40) ? RANDOM_PICK(bad_counts) : count;
    chosen.value = RANDOM_PICK(values);
    chosen.length = chosen.value ? strlen(chosen.value) : 0;
    chosen.format = one_in(4);
    chosen.result_format = one_in(4);
    chosen.type = one_in(2) ? 25 : 0;
    printf("%d parameters, formats %d and %d\n", chosen.count, chosen.format, chosen.result_format);
    return chosen;
}

/* Prints and drops a result, and says whether more may follow for the same command. */
static bool take(PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    print_and_clear(result);
    activity = status == PGRES_COPY_IN    ? COPYING_IN
               : status == PGRES_COPY_OUT ? COPYING_OUT
                                          : QUERYING;
    return result && activity == QUERYING;
}

/* A command that the server skips has no result, but no error either. */
static bool was_sent(const PGconn *conn, const PGresult *last)
{
    return last || !*PQerrorMessage(conn);
}

/* Mostly the asynchronous form of a call, at times the synchronous one. */
#define SEND_OR_EXECUTE(send, execute, ...) \
    do { \
        if (one_in(PQpipelineStatus(conn) == PQ_PIPELINE_OFF ? 3 : 25)) { \
            puts(#execute); \
            PGresult *last = execute(conn, __VA_ARGS__); \
            printf(#send ": %d\n", was_sent(conn, last)); \
            take(last); \
        } else { \
            printf(#send ": %d\n", send(conn, __VA_ARGS__)); \
        } \
    } while (0)

static void simple_query(PGconn *conn)
{
    SEND_OR_EXECUTE(PQsendQuery, PQexec, some_sql());
}

static void send_repeated(PGconn *conn, const char *sql)
{
    static const char *const values[] = {"7", "7", "7", "07", "07", "2", "2", "2", "0", "x", NULL};
    const char *value = shown("value", RANDOM_PICK(values));

    SEND_OR_EXECUTE(PQsendQueryParams, PQexecParams, shown("sql", sql), strchr(sql, '$') != NULL,
                    NULL, &value, NULL, NULL, 0);
}

static void repeated_query(PGconn *conn)
{
    const char *sql = RANDOM_PICK(repeated);

    for (int times = 1 + random_below(3); times > 0; times--)
        send_repeated(conn, sql);
}

/* Inside a transaction, the walk's own locks could block the change. */
static void change_from_outside(PGconn *conn)
{
    if (PQtransactionStatus(conn) != PQTRANS_IDLE || PQpipelineStatus(conn) != PQ_PIPELINE_OFF)
        return;
    for (int i = 0; i < 4; i++) {
        if (i == 3)
            EXEC(other_session, one_in(2) ? "ALTER TABLE outside ALTER a TYPE text"
                                          : "ALTER TABLE outside ALTER a TYPE int USING 1");
        PGresult *result = PQexecParams(conn, "SELECT * FROM outside WHERE a = $1", 1, NULL,
                                        (const char *[]){"1"}, NULL, NULL, 0);
        printf("PQsendQueryParams: %d\n", was_sent(conn, result));
        take(result);
    }
}

/* The server is waiting for us, perhaps between a BEGIN and its first statement. */
static void cancel(PGconn *conn)
{
    SHOW_INT(PQrequestCancel(conn));
}

static void extended_query(PGconn *conn)
{
    Parameters p = some_parameters(one_in(5));
    const char *sql = p.count == 1 ? shown("sql", RANDOM_PICK(with_parameter)) : some_sql();

    SEND_OR_EXECUTE(PQsendQueryParams, PQexecParams, sql, p.count, &p.type, &p.value, &p.length,
                    &p.format, p.result_format);
}

static void prepare(PGconn *conn)
{
    Parameters p = some_parameters(1);
    const char *name = some_statement_name();
    const char *sql = one_in(2) ? shown("sql", RANDOM_PICK(with_parameter)) : some_sql();

    SEND_OR_EXECUTE(PQsendPrepare, PQprepare, name, sql, p.count, p.type ? &p.type : NULL);
}

static void prepared_query(PGconn *conn)
{
    Parameters p = some_parameters(!one_in(8));
    const char *name = some_statement_name();
    const int *lengths = one_in(10) ? NULL : &p.length;

    SEND_OR_EXECUTE(PQsendQueryPrepared, PQexecPrepared, name, p.count, &p.value, lengths,
                    &p.format, p.result_format);
}

static void describe(PGconn *conn)
{
    if (one_in(3))
        SEND_OR_EXECUTE(PQsendDescribePortal, PQdescribePortal, some_portal_name());
    else
        SEND_OR_EXECUTE(PQsendDescribePrepared, PQdescribePrepared, some_statement_name());
}

static void close_one(PGconn *conn)
{
    if (one_in(2))
        SEND_OR_EXECUTE(PQsendClosePortal, PQclosePortal, some_portal_name());
    else
        SEND_OR_EXECUTE(PQsendClosePrepared, PQclosePrepared, some_statement_name());
}

static void enter_pipeline_mode(PGconn *conn)
{
    SHOW_INT(PQenterPipelineMode(conn));
}

static void exit_pipeline_mode(PGconn *conn)
{
    SHOW_INT(PQexitPipelineMode(conn));
}

static void sync_pipeline(PGconn *conn)
{
    if (one_in(2))
        SHOW_INT(PQpipelineSync(conn));
    else
        SHOW_INT(PQsendPipelineSync(conn));
}

static void request_flush(PGconn *conn)
{
    SHOW_INT(PQsendFlushRequest(conn));
}

static void flush(PGconn *conn)
{
    SHOW_INT(PQflush(conn));
}

static void set_row_mode(PGconn *conn)
{
    int rows = (int) random_below(7) - 1;

    if (rows > 3)
        SHOW_INT(PQsetSingleRowMode(conn));
    else
        printf("PQsetChunkedRowsMode(%d): %d\n", rows, PQsetChunkedRowsMode(conn, rows));
}

static void consume_input(PGconn *conn)
{
    let_some_arrive();
    SHOW_INT(PQconsumeInput(conn));
}

static void is_busy(PGconn *conn)
{
    SHOW_INT(PQisBusy(conn));
}

static void get_result(PGconn *conn)
{
    take(PQgetResult(conn));
}

static void get_results(PGconn *conn)
{
    while (take(PQgetResult(conn)))
        SHOW_STR(PQerrorMessage(conn));
}

static void get_notification(PGconn *conn)
{
    PGnotify *notification = PQnotifies(conn);

    SHOW_STR(notification ? notification->extra : NULL);
    CHECK(!notification || strcmp(notification->relname, "channel") == 0);
    PQfreemem(notification);
}

static void put_copy_data(PGconn *conn)
{
    static const char *const data[] = {"1\n", "2\n3\n", "4", "5\n", "6\n", "", "bad\n"};
    const char *chosen = shown("data", RANDOM_PICK(data));

    SHOW_INT(PQputCopyData(conn, chosen, strlen(chosen)));
}

static void put_copy_end(PGconn *conn)
{
    SHOW_INT(PQputCopyEnd(conn, one_in(4) ? "given up" : NULL));
    activity = QUERYING;
}

static void get_line(PGconn *conn)
{
    char line[8];
    int room = 1 + random_below(sizeof line);
    int length = PQgetlineAsync(conn, line, room);

    printf("PQgetlineAsync: %d\n", length);
    print_bytes("line", line, length > 0 ? length : 0);
    if (length != 0)
        may_be_within_a_row = length == room;
}

static void get_copy_data(PGconn *conn)
{
    /* Stock would lose bytes of a later line, or crash: see rows_after_half_a_line in copy.c. */
    if (may_be_within_a_row) {
        get_line(conn);
        return;
    }

    char *row;
    int async = one_in(2);
    int length = PQgetCopyData(conn, &row, async);

    printf("PQgetCopyData(%d): %d\n", async, length);
    print_bytes("row", row, length > 0 ? length + 1 : 0);
    PQfreemem(row);
    if (length < 0)
        activity = QUERYING;
}

static void end_copy(PGconn *conn)
{
    SHOW_INT(PQendcopy(conn));
    activity = QUERYING;
}

static void change_a_setting(PGconn *conn)
{
    static const PGVerbosity verbosities[] = {PQERRORS_TERSE, PQERRORS_DEFAULT, PQERRORS_VERBOSE,
                                              PQERRORS_SQLSTATE};

    if (one_in(3))
        SHOW_INT(PQsetErrorVerbosity(conn, RANDOM_PICK(verbosities)));
    else
        SHOW_INT(PQsetnonblocking(conn, one_in(2)));
}

enum { PLAIN, PIPELINE, COPY_IN, COPY_OUT, SITUATIONS };

/* How likely each step is in each situation. None is 0: misuse is part of the walk. */
static const struct {
    void (*take)(PGconn *);
    const char *name;
    int weight[SITUATIONS];
} steps[] = {
#define STEP(function, ...) {function, #function, {__VA_ARGS__}}
    /* plain, in a pipeline, copying in, copying out */
    STEP(simple_query, 40, 2, 4, 4),
    STEP(extended_query, 25, 60, 2, 2),
    STEP(prepare, 8, 8, 1, 1),
    STEP(prepared_query, 8, 10, 1, 1),
    STEP(describe, 6, 7, 1, 1),
    STEP(close_one, 3, 4, 1, 1),
    STEP(enter_pipeline_mode, 14, 1, 1, 1),
    STEP(exit_pipeline_mode, 2, 22, 2, 2),
    STEP(sync_pipeline, 2, 45, 2, 2),
    STEP(request_flush, 2, 8, 1, 1),
    STEP(flush, 2, 5, 4, 1),
    STEP(consume_input, 25, 25, 10, 20),
    STEP(is_busy, 20, 20, 4, 4),
    STEP(get_result, 45, 70, 4, 4),
    STEP(get_results, 45, 90, 1, 1),
    STEP(get_notification, 6, 6, 3, 3),
    STEP(put_copy_data, 1, 1, 40, 1),
    STEP(put_copy_end, 1, 1, 20, 1),
    STEP(get_copy_data, 1, 1, 1, 60),
    STEP(get_line, 1, 1, 1, 8),
    STEP(end_copy, 1, 1, 3, 3),
    STEP(change_a_setting, 4, 4, 2, 2),
    STEP(repeated_query, 70, 80, 1, 1),
    STEP(change_from_outside, 4, 1, 1, 1),
    STEP(cancel, 1, 1, 1, 1),
};

/* The last steps are taken only after exercise_shortcuts(). */
enum { SHORTCUT_STEPS = 3 };

void exercise_shortcuts(PGconn *observer)
{
    other_session = observer;
}

void take_random_step(PGconn *conn)
{
    int situation = activity == COPYING_IN                      ? COPY_IN
                    : activity == COPYING_OUT                   ? COPY_OUT
                    : PQpipelineStatus(conn) != PQ_PIPELINE_OFF ? PIPELINE
                                                                : PLAIN;
    int total = 0;
    size_t chosen = 0;

    for (size_t i = 0; i < LENGTH(steps) - (other_session ? 0 : SHORTCUT_STEPS); i++)
        total += steps[i].weight[situation];
    for (int roll = random_below(total); roll >= steps[chosen].weight[situation]; chosen++)
        roll -= steps[chosen].weight[situation];
    printf("> %s\n", steps[chosen].name);
    steps[chosen].take(conn);
    /* A row mode is accepted for a short while only, which a step of its own would mostly miss. */
    if (one_in(3))
        set_row_mode(conn);
}

void forget_last_walk(void)
{
    activity = QUERYING;
    may_be_within_a_row = false;
}
