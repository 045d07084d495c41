/*
 * Starts the process again, with the same id and arguments, before any of its code has run. That
 * is the only way to change what the dynamic loader reads from the environment.
 */

#ifndef RESTART_H
#define RESTART_H

#include <stddef.h>

/* Keeps what a restart needs. Returns the bytes of static TLS that an earlier restart added. */
size_t restart_init(char **arguments, char **environment);

/* Takes that addition out of the environment, so that the program's children do not get it. */
void restart_hide_tunable(void);

/* These return only if the process cannot be restarted. */
void restart_with_static_tls(size_t bytes);
/* Gives up auditing, for the process's children too. */
void restart_with_preload(const char *library);

#endif
