/* What libpq 19 changes, apart from OAuth. */

#include "support/intercept/heap.h"
#include "support/options.h"

enum { MULE_INTERNAL = 7 };

static void version(void)
{
    SHOW_INT(PQlibVersion());
}

static void any_lock(int acquire)
{
    (void) acquire;
}

static void thread_lock(void)
{
    pgthreadlock_t original = PQgetThreadLock();

    CHECK(original != NULL);
    original(1);
    original(0);
    CHECK(PQregisterThreadLock(any_lock) == original);
    CHECK(PQgetThreadLock() == any_lock);
    PQregisterThreadLock(NULL);
    CHECK(PQgetThreadLock() == original);
}

static void option_table(void)
{
    PQconninfoOption *options = PQconndefaults();

    for (const PQconninfoOption *option = options; option->keyword; option++) {
        /* This default depends on whether the build has GSSAPI. */
        bool varies = strcmp(option->keyword, "gssencmode") == 0;
        printf("%s %s %s %s '%s' %d\n", option->keyword, option->envvar ? option->envvar : "-",
               option->compiled && !varies ? option->compiled : "-", option->label,
               option->dispchar, option->dispsize);
    }
    PQconninfoFree(options);
}

/* Each argument is a connection string. */
static void oauth_ca_file(void)
{
    for (int i = 0; i < argument_count(); i++) {
        PGconn *conn = PQconnectStart(argument(i));
        PQconninfoOption *options = PQconninfo(conn);
        puts(option_value(options, "oauth_ca_file"));
        PQconninfoFree(options);
        PQfinish(conn);
    }
}

/* The argument is the size from which allocations fail. */
static void connect_short_of_memory(void)
{
    begin_shortage((Shortage) {.is_lasting = true, .smallest = number_argument(0)});
    PGconn *conn = PQconnectdb(test_conninfo());
    CHECK(end_shortage());
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    fputs(PQerrorMessage(conn), stdout);
    PQfinish(conn);
}

static void mule_internal_by_name(void)
{
    printf("%d\n", pg_char_to_encoding("MULE_INTERNAL"));
}

static void mule_internal_on_a_server(void)
{
    PGconn *conn = connect_with("client_encoding=MULE_INTERNAL");

    CHECK_INT(PQclientEncoding(conn), MULE_INTERNAL);
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT chr(233)"), PGRES_TUPLES_OK);
    CHECK_STR(PQgetvalue(result, 0, 0), "\x81\xe9");
    CHECK_INT(PQmblen(PQgetvalue(result, 0, 0), MULE_INTERNAL), 2);
    PQclear(result);
    PQfinish(conn);
}

SCENARIOS(SCENARIO(version), SCENARIO(thread_lock), SCENARIO(option_table),
          SCENARIO(oauth_ca_file), SCENARIO(connect_short_of_memory),
          SCENARIO(mule_internal_by_name), SCENARIO(mule_internal_on_a_server))
