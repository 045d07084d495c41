/* The calls that a walk is made of. Each prints its arguments and all that it learns. */

#ifndef STEPS_H
#define STEPS_H

#include "support/test.h"

void take_random_step(PGconn *conn);
void forget_last_walk(void);

#endif
