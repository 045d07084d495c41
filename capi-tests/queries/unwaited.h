/* Commands that say whether they were answered with no input from the server. */

#ifndef UNWAITED_H
#define UNWAITED_H

#include "support/pipeline.h"

/* The command that has just been sent must succeed. */
static inline bool is_local(PGconn *conn, int sent)
{
    CHECK(sent);
    bool is_local = !PQisBusy(conn);

    for (PGresult *result; (result = PQgetResult(conn));)
        PQclear(CHECK_STATUS(result, PGRES_COMMAND_OK));
    return is_local;
}

#define LOCAL_QUERY(conn, sql) is_local(conn, PQsendQuery(conn, sql))
#define LOCAL_PREPARE(conn, name, sql) is_local(conn, PQsendPrepare(conn, name, sql, 0, NULL))
#define LOCAL_CLOSE(conn, name) is_local(conn, PQsendClosePrepared(conn, name))

static inline PGresult *run(PGconn *conn, const char *name)
{
    return PQexecPrepared(conn, name, 0, NULL, NULL, NULL, 0);
}

static inline void check_value(PGresult *result, const char *value)
{
    CHECK_STR(PQgetvalue(CHECK_STATUS(result, PGRES_TUPLES_OK), 0, 0), value);
    PQclear(result);
}

/* Makes the text known, and leaves no reply on its way. */
static inline void teach(PGconn *conn, const char *sql)
{
    LOCAL_PREPARE(conn, "", sql);
    EXEC(conn, "SELECT");
}

/* A connection's first BEGIN is waited for. */
static inline PGconn *connect_and_probe(void)
{
    PGconn *conn = connect_to_server();

    EXEC(conn, "BEGIN");
    EXEC(conn, "ROLLBACK");
    return conn;
}

#endif
