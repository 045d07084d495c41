/* The public interface of oxipq, a replacement for libpq 18. */

#ifndef LIBPQ_FE_H
#define LIBPQ_FE_H

/* Generated from src/capi by cbindgen: change the source, then run `make headers`. */

#include <stdint.h>
#include <stdio.h>
#include "postgres_ext.h"

/** A connection to a server. */
typedef struct pg_conn PGconn;
/** The outcome of one command. It outlives its connection, until PQclear(). */
typedef struct pg_result PGresult;
/** A connection that carries one cancel request. */
typedef struct pg_cancel_conn PGcancelConn;
/** What PQcancel() needs, in a form that is safe to use from a signal handler. */
typedef struct pg_cancel PGcancel;

/** The error text when the server wants a password. Prefer PQconnectionNeedsPassword(). */
#define PQnoPasswordSupplied "fe_sendauth: no password supplied\n"
/** PQsetdbLogin() with the default user and password. */
#define PQsetdb(host, port, options, tty, dbname) PQsetdbLogin(host, port, options, tty, dbname, NULL, NULL)
/** The old name for freeing a PGnotify. */
#define PQfreeNotify(notification) PQfreemem(notification)

/**
 * Feature test: pipeline mode.
 */
#define LIBPQ_HAS_PIPELINING 1

/**
 * Feature test: PQsetTraceFlags().
 */
#define LIBPQ_HAS_TRACE_FLAGS 1

/**
 * Feature test: PQsslAttribute(NULL, "library").
 */
#define LIBPQ_HAS_SSL_LIBRARY_DETECTION 1

/**
 * Feature test: PQcancelCreate() and its family.
 */
#define LIBPQ_HAS_ASYNC_CANCEL 1

/**
 * Feature test: PQchangePassword().
 */
#define LIBPQ_HAS_CHANGE_PASSWORD 1

/**
 * Feature test: PQsetChunkedRowsMode().
 */
#define LIBPQ_HAS_CHUNK_MODE 1

/**
 * Feature test: PQclosePrepared() and PQclosePortal().
 */
#define LIBPQ_HAS_CLOSE_PREPARED 1

/**
 * Feature test: PQsendPipelineSync().
 */
#define LIBPQ_HAS_SEND_PIPELINE_SYNC 1

/**
 * Feature test: PQsocketPoll().
 */
#define LIBPQ_HAS_SOCKET_POLL 1

/**
 * Feature test: PQfullProtocolVersion().
 */
#define LIBPQ_HAS_FULL_PROTOCOL_VERSION 1

/**
 * Feature test: the OAuth hooks.
 */
#define LIBPQ_HAS_PROMPT_OAUTH_DEVICE 1

/**
 * One connection option. An array of them ends with an entry whose keyword is NULL.
 */
typedef struct _PQconninfoOption {
    /**
     * The option's name in a connection string.
     */
    char *keyword;
    /**
     * The environment variable that supplies it, or NULL.
     */
    char *envvar;
    /**
     * Its built-in default, or NULL.
     */
    char *compiled;
    /**
     * Its value, or NULL.
     */
    char *val;
    /**
     * A caption for it in a dialog.
     */
    char *label;
    /**
     * How a dialog should show it: "" as it is, "*" hidden, "D" only when debugging.
     */
    char *dispchar;
    /**
     * The width of its field in a dialog, in characters.
     */
    int dispsize;
} _PQconninfoOption;

typedef struct _PQconninfoOption PQconninfoOption;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Every option, with the value that it would have now if a connection string left it out.
 * Returns NULL without memory. Free the array with PQconninfoFree().
 */
PQconninfoOption *PQconndefaults(void);

/**
 * Every option, with the value that `conninfo` gives it; defaults are not applied. Free the array
 * with PQconninfoFree().
 *
 * Returns NULL on failure. Unless `errmsg` is NULL, `*errmsg` is then a message to free with
 * PQfreemem(), or NULL if there was no memory for one.
 */
PQconninfoOption *PQconninfoParse(const char *conninfo, char **errmsg);

/**
 * Frees an array of options, first wiping its values. NULL is allowed.
 */
void PQconninfoFree(PQconninfoOption *connOptions);

/**
 * The length in bytes that the character at `s` claims, even if the string ends sooner.
 */
int PQmblen(const char *s, int encoding);

/**
 * The length in bytes of the character at `s`, but no further than the end of the string.
 */
int PQmblenBounded(const char *s, int encoding);

/**
 * The columns that the character at `s` takes on a terminal; -1 for a control character.
 */
int PQdsplen(const char *s, int encoding);

/**
 * The number of the encoding that PGCLIENTENCODING names, or else that of SQL_ASCII.
 */
int PQenv2encoding(void);

/**
 * The number of the encoding with this name or alias, or -1. Case and punctuation are ignored.
 */
int pg_char_to_encoding(const char *name);

/**
 * The name of the encoding with this number, or "".
 */
const char *pg_encoding_to_char(int encoding);

/**
 * 1 if a database can be stored in the encoding with this number, otherwise 0.
 */
int pg_valid_server_encoding_id(int encoding);

/**
 * The libpq release that this library matches: major * 10000 + minor.
 */
int PQlibVersion(void);

/**
 * Always 1: different threads may use different connections at once.
 */
int PQisthreadsafe(void);

/**
 * Frees memory that the library handed out. The same as free().
 */
void PQfreemem(void *ptr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LIBPQ_FE_H */
