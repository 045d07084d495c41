/*
 * A client as a build system sees it: it uses every installed header, and none of the test support.
 * Connects to TEST_CONNINFO, and says whether that is encrypted.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <internal/pqexpbuffer.h>
#include <libpq-events.h>
#include <libpq-fe.h>
#include <libpq/libpq-fs.h>
#include <pg_config.h>
#include <pg_config_manual.h>
#include <postgres_ext.h>

static void require(int condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "installed: %s\n", problem);
        exit(1);
    }
}

static void require_setting(PGconn *conn, const char *name, int expected)
{
    const char *query = "SELECT current_setting($1)";
    PGresult *result = PQexecParams(conn, query, 1, NULL, &name, NULL, NULL, 0);

    require(PQntuples(result) == 1, PQerrorMessage(conn));
    require(atoi(PQgetvalue(result, 0, 0)) == expected, name);
    PQclear(result);
}

static void require_default(const char *keyword, const char *expected)
{
    PQconninfoOption *options = PQconndefaults(), *option = options;

    while (strcmp(option->keyword, keyword) != 0)
        option++;
    require(strcmp(option->compiled, expected) == 0, keyword);
    PQconninfoFree(options);
}

static void require_buffers(void)
{
    PQExpBuffer buffer = createPQExpBuffer();

    require(!PQExpBufferBroken(buffer) && buffer->maxlen == INITIAL_EXPBUFFER_SIZE, "new buffer");
    appendPQExpBuffer(buffer, "%d", 42);
    require(buffer->len == 2 && strcmp(buffer->data, "42") == 0, "appendPQExpBuffer");
    termPQExpBuffer(buffer);
    require(PQExpBufferBroken(buffer) && PQExpBufferDataBroken(*buffer), "broken buffer");
    destroyPQExpBuffer(buffer);
}

int main(void)
{
    char version[16];
    PGconn *conn = PQconnectdb(getenv("TEST_CONNINFO"));

    require(PQstatus(conn) == CONNECTION_OK, PQerrorMessage(conn));
    require_setting(conn, "max_identifier_length", NAMEDATALEN - 1);
    require_setting(conn, "max_function_args", FUNC_MAX_ARGS);
    require_setting(conn, "max_index_keys", INDEX_MAX_KEYS);
    require_buffers();
    require_default("port", DEF_PGPORT_STR);
    require_default("krbsrvname", PG_KRB_SRVNAM);
    require(atoi(DEF_PGPORT_STR) == DEF_PGPORT, "DEF_PGPORT");

    snprintf(version, sizeof version, "%d.%d", PG_MAJORVERSION_NUM, PG_MINORVERSION_NUM);
    require(strcmp(version, PG_VERSION) == 0 && strstr(PG_VERSION_STR, version), "PG_VERSION");
    require(atoi(PG_MAJORVERSION) * 10000 + PG_MINORVERSION_NUM == PG_VERSION_NUM,
            "PG_VERSION_NUM");
    require(PQlibVersion() == PG_VERSION_NUM, "PQlibVersion");

    printf("libpq %s, %s\n", PG_VERSION, PQsslInUse(conn) ? "encrypted" : "in the clear");
    PQfinish(conn);
    return 0;
}
