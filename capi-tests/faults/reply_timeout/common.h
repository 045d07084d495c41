/* What the tests of OXIPQ_REPLY_TIMEOUT=1s share. */

#ifndef REPLY_TIMEOUT_COMMON_H
#define REPLY_TIMEOUT_COMMON_H

#include "faults/frozen.h"
#include "support/pipeline.h"

#define LIMIT 1.0
#define PAST_THE_LIMIT 1.6
/* Wide, for a loaded machine. */
#define LATEST (LIMIT + 3)
#define CHECK_TIMED_OUT(conn, start) check_timed_out(HERE, (conn), (start))

/* More than the kernel buffers. */
extern char huge[16 << 20];

void check_timed_out(const char *file, int line, PGconn *conn, double start);
double frozen_at(PGconn *conn);
void drop(PGresult *result, ExecStatusType status);
/* The one result of a command. */
void drop_only(PGconn *conn, ExecStatusType status);
void begin_copy_in(PGconn *conn);
int send_huge(PGconn *conn, int length);
/* Stops the backend, and checks that PQexec times out. */
void simple_query(PGconn *conn);

#endif
