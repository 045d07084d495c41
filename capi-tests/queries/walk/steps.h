/* The calls that a walk is made of. Each prints its arguments and all that it learns. */

#ifndef STEPS_H
#define STEPS_H

#include "support/test.h"

void take_random_step(PGconn *conn);
/*
 * Adds repeated statements, transactions, schema changes and cancels to the steps. `observer` is a
 * second connection, which changes the schema too.
 */
void exercise_shortcuts(PGconn *observer);
void forget_last_walk(void);

#endif
