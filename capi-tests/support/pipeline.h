/* Short ways to queue commands and to check what PQgetResult() gives next. */

#ifndef PIPELINE_H
#define PIPELINE_H

#include "test.h"

/* Queues SQL, with text parameters if any follow. */
#define SEND(conn, ...) send_at(HERE, (conn), (const char *const[]){__VA_ARGS__, NULL})
/* Evaluates to the next result, which must have this status. */
#define NEXT(conn, status) CHECK_STATUS(PQgetResult(conn), status)
/* The next result has this status. It is printed and dropped. */
#define EXPECT(conn, status) print_and_clear(NEXT(conn, status))
#define EXPECT_NULL(conn) CHECK(PQgetResult(conn) == NULL)
/* All that one command gives: one result, then NULL. */
#define EXPECT_ONLY(conn, status) (EXPECT(conn, status), EXPECT_NULL(conn))
#define EXPECT_VALUE(conn, value) expect_value_at(HERE, (conn), (value))
#define EXPECT_ERROR(conn, sqlstate) expect_error_at(HERE, (conn), (sqlstate))
#define EXPECT_SYNC(conn) EXPECT(conn, PGRES_PIPELINE_SYNC)

void send_at(const char *file, int line, PGconn *conn, const char *const *sql_and_parameters);
void expect_value_at(const char *file, int line, PGconn *conn, const char *value);
void expect_error_at(const char *file, int line, PGconn *conn, const char *sqlstate);

/* Checks the SQLSTATE of a result, and drops it. */
void check_error(PGresult *result, const char *sqlstate);

void enter_pipeline(PGconn *conn);
/* Checks that nothing is left to collect, leaves pipeline mode and disconnects. */
void finish_pipeline(PGconn *conn);
/* For a non-blocking connection: waits until the socket is ready, then writes and reads. */
void exchange(PGconn *conn, bool more_to_send);

#endif
