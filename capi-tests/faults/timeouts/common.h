/* What the tests of OXIPQ_REPLY_TIMEOUT=1s and OXIPQ_QUERY_TIMEOUT=1s share. */

#ifndef TIMEOUTS_COMMON_H
#define TIMEOUTS_COMMON_H

#include "faults/frozen.h"
#include "support/pipeline.h"

#include <sys/types.h>

#define LIMIT 1.0
#define PAST_THE_LIMIT 1.6
/* Wide, for a loaded machine. */
#define LATEST (LIMIT + 3)
#define CHECK_TIMED_OUT(conn, start) check_timed_out(HERE, (conn), (start))
#define CHECK_CANCELLED(result, start) check_cancelled(HERE, (result), (start))
#define FOR_EVER "SELECT pg_sleep(100)"

/* More than the kernel buffers. */
extern char huge[16 << 20];

void check_timed_out(const char *file, int line, PGconn *conn, double start);
/* Drops the result. */
void check_cancelled(const char *file, int line, PGresult *result, double start);
/* Waits as an event loop does, and says whether a result came. */
bool await_by_polling(PGconn *conn);
void await_child(pid_t child);
long ask_number(PGconn *conn, const char *sql);
double frozen_at(PGconn *conn);
void drop(PGresult *result, ExecStatusType status);
/* The one result of a command. */
void drop_only(PGconn *conn, ExecStatusType status);
void begin_copy_in(PGconn *conn);
int send_huge(PGconn *conn, int length);
/* Stops the backend, and checks that PQexec times out. */
void simple_query(PGconn *conn);

#endif
