/* Stops the backends of a test's own server, and lets them go on however the test ends. */

#ifndef FROZEN_H
#define FROZEN_H

#include "support/test.h"

void freeze(PGconn *conn);
void thaw(int backend_pid);

/* Seconds on a monotonic clock. */
double now(void);
void sleep_for(double seconds);

#endif
