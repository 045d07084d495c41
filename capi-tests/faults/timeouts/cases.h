/* Each case spends its time waiting, so all run at once, with a thread and a connection each. */

#ifndef TIMEOUTS_CASES_H
#define TIMEOUTS_CASES_H

#include "common.h"

#include <pthread.h>

typedef struct {
    const char *name;
    void (*run)(PGconn *);
    bool survives;
    const char *conninfo;
    pthread_t thread;
} Case;

#define CASE(function) {.name = #function, .run = function}

/* That of the case which this thread runs. */
const char *case_conninfo(void);

/* Runs each case on each connection string among the arguments. */
void run_cases(const Case *cases, size_t count, bool survives);

#define RUN_CASES(survives, ...) \
    const Case cases[] = {__VA_ARGS__}; \
    run_cases(cases, LENGTH(cases), survives)

#endif
