/* What the tests of OXIPQ_POOL share. The server's processes must be visible to the test. */

#ifndef POOL_COMMON_H
#define POOL_COMMON_H

#include "faults/frozen.h"
#include "support/pipeline.h"

/* Connects with more options, by polling if TEST_POLLING is set. It may fail. */
PGconn *try_to_connect(const char *options);
/* Connects, and checks whether the backend has served this process before. Without OXIPQ_POOL in
 * the environment, none has. */
PGconn *connect_expecting(bool is_reused, const char *options);
#define NEW() connect_expecting(false, "")
#define REUSED() connect_expecting(true, "")
/* Calls nothing of libpq's. */
void wait_until_gone(int backend_pid);
void check_value(PGconn *conn, const char *sql, const char *value);
/* The entries of a directory in /proc/self. */
int count_in_proc(const char *name);

#endif
