/*
 * Takes timing out of a connection to a real server.
 *
 * After each write the server is left to finish, and all that it says is held back. The library
 * gets it in portions that depend on the random seed alone: when the test lets some arrive, and
 * when the library waits. So two libraries that behave alike see the same bytes at the same calls.
 */

#ifndef NETWORK_H
#define NETWORK_H

#include "support/test.h"

/* `conn` must use a Unix socket. `observer` is a second connection to the same server. */
void control_network(PGconn *conn, PGconn *observer);
void release_network(void);

/* From now on, all that the server says arrives at once. Then its length does not matter. */
void remove_delays(void);
/* How many writes so far have sent a BEGIN that was not waited for. */
size_t pipelined_begins(void);

void let_some_arrive(void);
size_t bytes_written(void);

#endif
