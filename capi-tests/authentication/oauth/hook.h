/* An auth-data hook that behaves as it is told, and prints each call. */

#ifndef HOOK_H
#define HOOK_H

/* `behaviour` is one of the words that hook.c looks for. The token is "key-of-" and `owner`. */
void install_hook(const char *behaviour, const char *owner);

/* Requests that the hook has taken on, less those that have been cleaned up. */
extern int open_requests;
/* What the asynchronous flow last asked to wait on. */
extern int flow_descriptor;
/* Runs once the hook has wiped its own copy of the token. */
extern void (*after_cleanup)(void);

#endif
