// Callbacks that use their own connection, throw or longjmp. The connection carries on each time.

#include "support/test.h"

#include <csetjmp>
#include <functional>
#include <libpq-events.h>
#include <stdexcept>
#include <string>

namespace {

const char NOISY[] = "SELECT n, pg_temp.noise() FROM generate_series(1, 3) n";
const int NOTICE = -1;

// Runs once, in the next callback of the awaited kind.
void (*mischief)(PGconn *);
int awaited;
int notices;
std::jmp_buf landing;

void called(int kind, PGconn *conn)
{
    if (auto *act = mischief; act && kind == awaited) {
        mischief = nullptr;
        act(conn);
    }
}

void on_notice(void *conn, const char *)
{
    notices++;
    called(NOTICE, static_cast<PGconn *>(conn));
}

int on_event(PGEventId id, void *, void *conn)
{
    called(id, static_cast<PGconn *>(conn));
    return 1;
}

PGconn *connect_with_callbacks()
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "CREATE FUNCTION pg_temp.noise() RETURNS int LANGUAGE plpgsql "
               "AS 'BEGIN RAISE NOTICE ''noise''; RETURN 0; END'");
    PQsetNoticeProcessor(conn, on_notice, conn);
    CHECK(PQregisterEventProc(conn, on_event, "events", conn));
    notices = 0;
    return conn;
}

void check_works(PGconn *conn)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT 42"), PGRES_TUPLES_OK);

    CHECK_STR(PQgetvalue(result, 0, 0), "42");
    PQclear(result);
}

void check_rows(PGresult *result)
{
    CHECK_INT(PQntuples(CHECK_STATUS(result, PGRES_TUPLES_OK)), 3);
    CHECK_STR(PQgetvalue(result, 2, 0), "3");
    PQclear(result);
}

// Says whether `call` was left by the callback, in the way that the first argument names.
bool is_left(int kind, const std::function<void()> &call)
{
    awaited = kind;
    if (strcmp(argument(0), "longjmp") == 0) {
        mischief = [](PGconn *) { std::longjmp(landing, 1); };
        if (setjmp(landing))
            return true;
    } else {
        mischief = [](PGconn *) { throw std::runtime_error("out"); };
    }
    try {
        call();
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

void leave_a_notice_in_a_query()
{
    PGconn *conn = connect_with_callbacks();

    CHECK(is_left(NOTICE, [&] { PQexec(conn, NOISY); }));
    CHECK(is_left(NOTICE, [&] { PQgetResult(conn); }));
    check_rows(PQgetResult(conn));
    CHECK_INT(notices, 3);
    check_works(conn);
    PQfinish(conn);
}

// The error's LINE display must not reach for the text, which is gone.
void leave_a_notice_before_an_error()
{
    PGconn *conn = connect_with_callbacks();
    char *sql = strdup("DO $$BEGIN RAISE NOTICE 'noise'; END$$; SELECT absent");

    CHECK(is_left(NOTICE, [&] { PQexec(conn, sql); }));
    free(sql);
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_COMMAND_OK));
    PQclear(CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR));
    check_works(conn);
    PQfinish(conn);
}

void leave_a_notice_in_a_copy()
{
    PGconn *conn = connect_with_callbacks();
    std::string rows;
    char *row;

    PQclear(PQexec(conn, (std::string("COPY (") + NOISY + ") TO STDOUT").c_str()));
    auto copy = [&] {
        for (; PQgetCopyData(conn, &row, 0) > 0; PQfreemem(row))
            rows += row;
    };
    CHECK(is_left(NOTICE, copy));
    copy();
    CHECK_STR(rows.c_str(), "1\t0\n2\t0\n3\t0\n");
    check_works(conn);
    PQfinish(conn);
}

// A fast-path call of a function that raises a notice, and returns its argument.
class NoisyCall {
  public:
    explicit NoisyCall(PGconn *conn) : conn(conn)
    {
        EXEC(conn, "CREATE FUNCTION pg_temp.echo(n int) RETURNS int LANGUAGE sql "
                   "AS 'SELECT n + pg_temp.noise()'");
        PGresult *found = PQexec(conn, "SELECT 'pg_temp.echo'::regproc::oid");
        oid = atoi(PQgetvalue(CHECK_STATUS(found, PGRES_TUPLES_OK), 0, 0));
        PQclear(found);
    }

    // -1 on failure.
    int operator()(int number) const
    {
        PQArgBlock argument = {sizeof number, 1, {}};
        int value = 0, length;

        argument.u.integer = number;
        PGresult *result = PQfn(conn, oid, &value, &length, 1, &argument, 1);
        bool has_succeeded = PQresultStatus(result) == PGRES_COMMAND_OK;
        PQclear(result);
        return has_succeeded ? value : -1;
    }

  private:
    PGconn *conn;
    int oid;
};

// Its reply is still to come, and must not pass for a later command's.
void leave_a_notice_in_a_call()
{
    PGconn *conn = connect_with_callbacks();
    NoisyCall echo(conn);

    CHECK(is_left(NOTICE, [&] { echo(1); }));
    CHECK_INT(echo(2), -1);
    CHECK_CONTAINS(PQerrorMessage(conn), "connection in wrong state");
    check_works(conn);
    CHECK_INT(echo(3), 3);

    CHECK(is_left(NOTICE, [&] { echo(4); }));
    CHECK(!PQgetResult(conn));
    CHECK_INT(echo(5), 5);
    PQfinish(conn);
}

void leave_each_event()
{
    PGconn *conn = connect_with_callbacks();

    CHECK(is_left(PGEVT_RESULTCREATE, [&] { PQexec(conn, "SELECT 1"); }));
    check_works(conn);

    PGresult *result = PQexec(conn, "SELECT 1");
    CHECK(is_left(PGEVT_RESULTCOPY, [&] { PQcopyResult(result, PG_COPYRES_EVENTS); }));
    CHECK(is_left(PGEVT_RESULTDESTROY, [&] { PQclear(result); }));
    CHECK(is_left(PGEVT_CONNRESET, [&] { PQreset(conn); }));
    check_works(conn);
    CHECK(is_left(PGEVT_CONNDESTROY, [&] { PQfinish(conn); }));
}

void look_around(PGconn *conn)
{
    PQfreemem(PQescapeLiteral(conn, "it's", 4));
    PQclear(PQmakeEmptyPGresult(conn, PGRES_COMMAND_OK));
    CHECK(PQconsumeInput(conn) && PQflush(conn) == 0 && !PQnotifies(conn));
    PQisBusy(conn);
    CHECK(!PQsendQuery(conn, "SELECT 1"));
}

// These take the outer command's result away.
void (*const THIEVES[])(PGconn *) = {check_works, PQreset};

void reenter_from_a_notice()
{
    PGconn *conn = connect_with_callbacks();

    awaited = NOTICE;
    mischief = look_around;
    check_rows(PQexec(conn, NOISY));
    CHECK(!mischief && notices == 3);

    for (auto *thief : THIEVES) {
        mischief = thief;
        CHECK(!PQexec(conn, NOISY) && !mischief);
        check_works(conn);
    }
    PQfinish(conn);
}

void reenter_from_a_notice_in_a_call()
{
    awaited = NOTICE;
    for (auto *thief : THIEVES) {
        PGconn *conn = connect_with_callbacks();
        NoisyCall echo(conn);

        mischief = thief;
        CHECK_INT(echo(1), -1);
        CHECK_CONTAINS(PQerrorMessage(conn), "a callback used its connection");
        check_works(conn);
        PQfinish(conn);
    }
}

void reenter_from_a_notice_in_a_copy()
{
    char line[16];
    // Each reads a row, and says whether there was none to be had.
    std::function<bool(PGconn *)> readers[] = {
        [&](PGconn *conn) {
            char *row;
            int length = PQgetCopyData(conn, &row, 0);
            PQfreemem(row);
            return length == -2;
        },
        [&](PGconn *conn) { return PQgetline(conn, line, sizeof line) == EOF; },
        [&](PGconn *conn) {
            int length;
            while ((length = PQgetlineAsync(conn, line, sizeof line)) == 0)
                CHECK(PQconsumeInput(conn));
            return length == -1;
        },
    };

    awaited = NOTICE;
    for (auto &fails : readers) {
        for (auto *thief : THIEVES) {
            PGconn *conn = connect_with_callbacks();

            PQclear(PQexec(conn, (std::string("COPY (") + NOISY + ") TO STDOUT").c_str()));
            mischief = thief;
            // The first notice may have come with the start of the COPY.
            CHECK((fails(conn) || fails(conn)) && !mischief);
            check_works(conn);
            PQfinish(conn);
        }
    }
}

void reenter_from_each_event()
{
    PGconn *conn = connect_with_callbacks();

    for (int kind : {PGEVT_RESULTCREATE, PGEVT_RESULTDESTROY}) {
        awaited = kind;
        mischief = check_works;
        check_rows(PQexec(conn, NOISY));
        CHECK(!mischief);
    }
    awaited = PGEVT_CONNRESET;
    mischief = check_works;
    PQreset(conn);
    CHECK(!mischief);
    PQfinish(conn);
}

} // namespace

SCENARIOS(SCENARIO(leave_a_notice_in_a_query), SCENARIO(leave_a_notice_before_an_error),
          SCENARIO(leave_a_notice_in_a_copy), SCENARIO(leave_a_notice_in_a_call),
          SCENARIO(leave_each_event), SCENARIO(reenter_from_a_notice),
          SCENARIO(reenter_from_a_notice_in_a_call), SCENARIO(reenter_from_a_notice_in_a_copy),
          SCENARIO(reenter_from_each_event))
