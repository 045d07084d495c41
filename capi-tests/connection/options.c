/* What a connection makes of its options. Only `log_in` reaches a server. */

#include <locale.h>

#include "support/options.h"

static char default_host[256];

/*
 * Makes every connection fail the last of libpq's checks. By then its options, hosts and password
 * are all settled and can be shown, but nothing has been contacted.
 */
static void stop_before_connecting(void)
{
    setenv("PGMINPROTOCOLVERSION", "3.2", 1);
    setenv("PGMAXPROTOCOLVERSION", "3.0", 1);

    PGconn *conn = PQconnectStart("host='' hostaddr='' password=none");
    CHECK_CONTAINS(PQerrorMessage(conn), "is greater than");
    snprintf(default_host, sizeof default_host, "%s", PQhost(conn));
    PQfinish(conn);
}

static void print_and_finish(PGconn *conn)
{
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    print_string("error", PQerrorMessage(conn));
    /* The default is a build setting. */
    bool is_default = *default_host && strcmp(PQhost(conn), default_host) == 0;
    print_string("PQhost", is_default ? "(default)" : PQhost(conn));
    print_string("PQport", PQport(conn));
    print_string("PQdb", PQdb(conn));
    print_string("PQuser", PQuser(conn));
    print_string("PQpass", PQpass(conn));
    print_string("PQoptions", PQoptions(conn));
    PQconninfoOption *options = PQconninfo(conn);
    print_options(options);
    PQconninfoFree(options);
    PQfinish(conn);
}

/* The arguments are keywords and values in turn. */
static void pairs(void)
{
    const char *keywords[32] = {0}, *values[32] = {0};
    stop_before_connecting();

    CHECK(argument_count() < 60);
    for (int i = 0; i < argument_count() / 2; i++) {
        keywords[i] = argument(2 * i);
        values[i] = argument(2 * i + 1);
    }
    print_and_finish(PQconnectStartParams(keywords, values, 0));
}

/* Each argument is a connection string. */
static void string(void)
{
    stop_before_connecting();
    for (int i = 0; i < argument_count(); i++)
        print_and_finish(PQconnectStart(argument(i)));
}

/* The same, with every check made. PGHOST is a directory that does not exist. */
static void checked(void)
{
    setlocale(LC_ALL, "");
    for (int i = 0; i < argument_count(); i++)
        print_and_finish(PQconnectdb(argument(i)));
}

static void log_in(void)
{
    PGconn *conn = PQconnectdb(argument(0));
    print_string("status", PQstatus(conn) == CONNECTION_OK ? "ok" : "bad");
    print_string("error", PQerrorMessage(conn));
    print_string("needs password", PQconnectionNeedsPassword(conn) ? "yes" : "no");
    print_string("application", PQparameterStatus(conn, "application_name"));
    PQfinish(conn);
}

static void parameter_order(void)
{
    const char *keywords[] = {"user", "port", "dbname", "port", "host", "dbname", NULL};
    const char *values[] = {"early", "1", "user=inner port=2 host=h", "3", "", "a=b", NULL};
    stop_before_connecting();

    PGconn *conn = PQconnectStartParams(keywords, values, 1);
    CHECK_STR(PQuser(conn), "inner");
    CHECK_STR(PQport(conn), "3");
    CHECK_STR(PQhost(conn), "h");
    CHECK_STR(PQdb(conn), "a=b");
    print_and_finish(conn);

    conn = PQconnectStartParams(keywords, values, 0);
    CHECK_STR(PQuser(conn), "early");
    print_and_finish(conn);
}

static const char *const DATABASES[] = {
    NULL, "", "plain", "user=inner port=7", "dbname=d host=h options=''", "postgres://u:p@h:8/d",
    "postgresql://", "broken='", "service=absent", "requiressl=1",
};
static const char *const VALUES[] = {NULL, "", "one", "two", "1", "a=b", "\xff"};

static void random_parameters(void)
{
    static const char *const names[] = {
        "dbname", "dbname", "dbname", "user", "host", "port", "options", "password", "requiressl",
    };
    stop_before_connecting();
    seed_random(3);
    for (int round = 0; round < 1500; round++) {
        const char *keywords[6] = {0}, *values[6] = {0};
        for (size_t i = random_below(LENGTH(keywords)); i-- > 0;) {
            keywords[i] = RANDOM_PICK(names);
            bool is_dbname = strcmp(keywords[i], "dbname") == 0;
            values[i] = is_dbname ? RANDOM_PICK(DATABASES) : RANDOM_PICK(VALUES);
            print_string(keywords[i], values[i]);
        }
        print_and_finish(PQconnectStartParams(keywords, values, round % 4));
    }
}

static void random_logins(void)
{
    stop_before_connecting();
    seed_random(4);
    for (int round = 0; round < 500; round++) {
        const char *given[6];
        for (size_t i = 0; i < LENGTH(given); i++)
            print_string("argument", given[i] = RANDOM_PICK(VALUES));
        print_and_finish(PQsetdbLogin(given[0], given[1], given[2], given[3],
                                      RANDOM_PICK(DATABASES), given[4], given[5]));
    }
}

static void random_host_lists(void)
{
    static const char *const hosts[] = {"a", "/b", "@c", ",", ","};
    static const char *const addresses[] = {"127.0.0.1", ","};
    static const char *const ports[] = {"1", "x", ","};
    stop_before_connecting();
    seed_random(5);
    for (int round = 0; round < 1000; round++) {
        char text[256] = "host='";
        APPEND_RANDOM(text, hosts, 4);
        strcat(text, "' hostaddr='");
        APPEND_RANDOM(text, addresses, 2);
        strcat(text, "' port='");
        APPEND_RANDOM(text, ports, 3);
        strcat(text, "'");
        print_and_finish(PQconnectStart(text));
    }
}

/* With several faults at once, this shows that the checks come in the same order. */
static void random_checks(void)
{
#define KEY "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh"
    static const char *const settings[][6] = {
        {"require_auth", "none", "md5,oauth", "!gss", "ident"},
        {"channel_binding", "disable", "prefer", "require", "Require"},
        {"sslmode", "allow", "require", "verify-full", "verify"},
        {"sslmode", "disable", "prefer", "verify-ca", "\xff"},
        {"sslnegotiation", "postgres", "direct", "direct", "d"},
        {"sslrootcert", "system", "system", "System", "root.crt"},
        {"ssl_min_protocol_version", "TLSv1", "tlsv1.1", "TLSV1.3", "TLSv1.0"},
        {"ssl_max_protocol_version", "tlsv1", "TLSv1.2", "TLSv1.3", "SSLv3"},
        {"sslcertmode", "disable", "allow", "require", "prefer"},
        {"gssencmode", "disable", "prefer", "require", "allow"},
        {"target_session_attrs", "any", "read-write", "read-only", "master"},
        {"target_session_attrs", "primary", "standby", "prefer-standby", "ANY"},
        {"scram_client_key", KEY "8=", KEY "9=", KEY "8A", KEY "8"},
        {"scram_server_key", KEY "8=", "AA==", "A===", "'AA A'"},
        {"load_balance_hosts", "disable", "random", "random", "1"},
        {"min_protocol_version", "3.0", "3.2", "latest", "3.1"},
        {"max_protocol_version", "3.0", "3.2", "latest", "2.0"},
        {"client_encoding", "auto", "AUTO", "LATIN1", "nonsense"},
        {"user", "''", "someone", "''", "\xff"},
        {"port", "' +7 '", "65536", "0", "2147483648"},
    };
    seed_random(6);
    for (int round = 0; round < 2500; round++) {
        char text[1024] = "";
        for (size_t count = 1 + random_below(5); count > 0; count--) {
            const char *const *setting = RANDOM_PICK(settings);
            const char *value = setting[1 + random_below(5)];
            sprintf(text + strlen(text), "%s=%s ", setting[0], value ? value : "''");
        }
        print_string("input", text);
        print_and_finish(PQconnectStart(text));
    }
}

static void random_auth_lists(void)
{
    static const char *const methods[] = {
        "password", "md5", "gss", "sspi", "scram-sha-256", "oauth", "none", "", "MD5", "!md5",
    };
    stop_before_connecting();
    seed_random(7);
    for (int round = 0; round < 1000; round++) {
        char text[256] = "require_auth=";
        for (size_t count = 1 + random_below(4); count > 0; count--) {
            strcat(text, round % 2 && random_below(8) ? "!" : "");
            strcat(text, RANDOM_PICK(methods));
            strcat(text, count > 1 ? "," : "");
        }
        print_and_finish(PQconnectStart(text));
    }
}

SCENARIOS(SCENARIO(string), SCENARIO(pairs),
          SCENARIO(checked), SCENARIO(log_in), SCENARIO(parameter_order),
          SCENARIO(random_parameters), SCENARIO(random_logins), SCENARIO(random_host_lists),
          SCENARIO(random_checks), SCENARIO(random_auth_lists))
