/* Our own settings as keywords, and the library's identity. */

#include "support/options.h"

#define LIMIT "oxipq_max_result_bytes"
#define STOCK_OPTIONS 51
#define VALUES(...) ((const char *[]) {__VA_ARGS__, NULL})

static int count_and_free(PQconninfoOption *options)
{
    int count = 0;
    while (options[count].keyword)
        count++;
    PQconninfoFree(options);
    return count;
}

/* Prints the limit that the connection enforces, which a result of 2 MB has to exceed. */
static void print_limit(PGconn *conn)
{
    CHECK_STR(PQerrorMessage(conn), "");
    PGresult *result = PQexec(conn, "SELECT repeat('x', 2 * 1024 * 1024)");
    long limit;
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        puts("none");
    } else {
        const char *error = PQresultErrorMessage(result);
        CHECK_INT(sscanf(error, "query result is larger than the %ld", &limit), 1);
        printf("%ld\n", limit);
    }
    PQclear(result);
}

/* Each argument is a connection string. A line shows its limit or its error. */
static void limits(void)
{
    for (int i = 0; i < argument_count(); i++) {
        PGconn *conn = PQconnectdb(argument(i));
        if (PQstatus(conn) == CONNECTION_OK)
            print_limit(conn);
        else
            fputs(PQerrorMessage(conn), stdout);
        PQfinish(conn);
    }
}

static void print_limit_and_finish(PGconn *conn)
{
    print_limit(conn);
    PQfinish(conn);
}

/* The argument is a connection string that sets the limit. */
static void arrays(void)
{
    const char *limit_first[] = {LIMIT, "dbname", NULL}, *limit_last[] = {"dbname", LIMIT, NULL};

    print_limit_and_finish(PQconnectdbParams(limit_first, VALUES("7", argument(0)), 1));
    print_limit_and_finish(PQconnectdbParams(limit_last, VALUES(argument(0), "7"), 1));
    print_limit_and_finish(PQconnectdbParams(limit_last, VALUES(argument(0), ""), 1));
    print_limit_and_finish(PQsetdbLogin(NULL, NULL, NULL, NULL, argument(0), NULL, NULL));

    CHECK_INT(PQping(argument(0)), PQPING_OK);
    CHECK_INT(PQpingParams(limit_last, VALUES(argument(0), "much"), 1), PQPING_NO_ATTEMPT);
}

static void reset_and_cancel(void)
{
    PGconn *conn = PQconnectdb(argument(0));
    print_limit(conn);

    /* Neither of them reads the variables again. */
    setenv("OXIPQ_MAX_RESULT_BYTES", "much", 1);
    setenv("OXIPQ_SEND_BUFFER", "much", 1);
    PQreset(conn);
    print_limit(conn);
    PGcancelConn *cancel = PQcancelCreate(conn);
    CHECK_INT(PQcancelBlocking(cancel), 1);
    PQcancelFinish(cancel);
    PQfinish(conn);
}

/* PGSERVICE names a service with `oxipq_caches=off`, and OXIPQ_DIRECT_SEND is set. */
static void listing(void)
{
    CHECK_INT(count_and_free(PQconndefaults()), STOCK_OPTIONS);
    CHECK_INT(count_and_free(PQconninfoParse("host=db", NULL)), STOCK_OPTIONS);

    PQconninfoOption *options = PQconninfoParse(LIMIT "='1 MB' host=db", NULL);
    CHECK(options);
    const PQconninfoOption *own = &options[STOCK_OPTIONS];
    CHECK_STR(own->keyword, LIMIT);
    CHECK_STR(own->val, "1 MB");
    CHECK_STR(own->envvar, "OXIPQ_MAX_RESULT_BYTES");
    CHECK_STR(own->dispchar, "");
    CHECK(own->label && !own->compiled);
    CHECK_INT(count_and_free(options), STOCK_OPTIONS + 1);

    PGconn *conn = PQconnectdb(argument(0));
    CHECK_INT(PQstatus(conn), CONNECTION_OK);
    options = PQconninfo(conn);
    CHECK_STR(option_value(options, LIMIT), "1kB");
    CHECK_STR(option_value(options, "oxipq_caches"), "off");
    CHECK_INT(count_and_free(options), STOCK_OPTIONS + 2);
    PQfinish(conn);
}

static void identity(void)
{
    PGconn *conn = connect_to_server();
    print_string("library", PQparameterStatus(conn, "oxipq_version"));
    CHECK_STR(PQparameterStatus(conn, "oxipq_versions"), NULL);
    CHECK_STR(PQparameterStatus(NULL, "oxipq_version"), NULL);
#ifdef OXIPQ_VERSION
    print_string("header", OXIPQ_VERSION);
#endif
    PQfinish(conn);
}

SCENARIOS(SCENARIO(limits), SCENARIO(arrays), SCENARIO(reset_and_cancel), SCENARIO(listing),
          SCENARIO(identity))
