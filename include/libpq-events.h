/*
 * The event system of oxipq: keep data of your own with each connection and result.
 *
 * libpq-events.h is generated from src/capi and build/: change those, then run `make headers`.
 */

#ifndef LIBPQ_EVENTS_H
#define LIBPQ_EVENTS_H

#include "libpq-fe.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Says which of the PGEvent structs an event procedure's `evtInfo` points to. */
typedef enum {
    PGEVT_REGISTER,
    PGEVT_CONNRESET,
    PGEVT_CONNDESTROY,
    PGEVT_RESULTCREATE,
    PGEVT_RESULTCOPY,
    PGEVT_RESULTDESTROY,
} PGEventId;

/** An event procedure. It returns nonzero for success. */
typedef int (*PGEventProc)(PGEventId evtId, void *evtInfo, void *passThrough);

/** The procedure is being registered. Returning 0 cancels that. */
typedef struct {
    PGconn *conn;
} PGEventRegister;

/** The connection has been reset successfully. */
typedef struct {
    PGconn *conn;
} PGEventConnReset;

/** The connection is about to be freed. */
typedef struct {
    PGconn *conn;
} PGEventConnDestroy;

/** A result has been made. A procedure that returns 0 gets no further events for it. */
typedef struct {
    PGconn *conn;
    PGresult *result;
} PGEventResultCreate;

/** A result has been copied. A procedure that returns 0 gets no further events for the copy. */
typedef struct {
    const PGresult *src;
    PGresult *dest;
} PGEventResultCopy;

/** A result is about to be freed. */
typedef struct {
    PGresult *result;
} PGEventResultDestroy;

/**
 * Registers `proc` for the connection and its future results. Returns 0 if it is registered
 * already, if `name` is empty, or if it refuses PGEVT_REGISTER.
 */
int PQregisterEventProc(PGconn *conn, PGEventProc proc, const char *name, void *passThrough);

/** Stores `data` with the connection, for `proc`. Returns 0 if that is not registered. */
int PQsetInstanceData(PGconn *conn, PGEventProc proc, void *data);

/** What PQsetInstanceData() stored for `proc`, or NULL. */
void *PQinstanceData(const PGconn *conn, PGEventProc proc);

/** Stores `data` with the result, for `proc`. Returns 0 if that is not registered. */
int PQresultSetInstanceData(PGresult *result, PGEventProc proc, void *data);

/** What PQresultSetInstanceData() stored for `proc`, or NULL. */
void *PQresultInstanceData(const PGresult *result, PGEventProc proc);

/**
 * Sends PGEVT_RESULTCREATE for a result from PQmakeEmptyPGresult(), to each procedure that has
 * not accepted it yet. Returns 0 if one refuses.
 */
int PQfireResultCreateEvents(PGconn *conn, PGresult *res);

#ifdef __cplusplus
}
#endif

#endif /* LIBPQ_EVENTS_H */
