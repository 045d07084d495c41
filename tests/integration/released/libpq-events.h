/* libpq-events.h as oxipq 0.1.0 released it, less its comments. It never changes. */
#ifndef LIBPQ_EVENTS_H
#define LIBPQ_EVENTS_H
#include "libpq-fe.h"
#ifdef __cplusplus
extern "C" {
#endif
typedef enum {
    PGEVT_REGISTER,
    PGEVT_CONNRESET,
    PGEVT_CONNDESTROY,
    PGEVT_RESULTCREATE,
    PGEVT_RESULTCOPY,
    PGEVT_RESULTDESTROY,
} PGEventId;
typedef int (*PGEventProc)(PGEventId evtId, void *evtInfo, void *passThrough);
typedef struct {
    PGconn *conn;
} PGEventRegister;
typedef struct {
    PGconn *conn;
} PGEventConnReset;
typedef struct {
    PGconn *conn;
} PGEventConnDestroy;
typedef struct {
    PGconn *conn;
    PGresult *result;
} PGEventResultCreate;
typedef struct {
    const PGresult *src;
    PGresult *dest;
} PGEventResultCopy;
typedef struct {
    PGresult *result;
} PGEventResultDestroy;
int PQregisterEventProc(PGconn *conn, PGEventProc proc, const char *name, void *passThrough);
int PQsetInstanceData(PGconn *conn, PGEventProc proc, void *data);
void *PQinstanceData(const PGconn *conn, PGEventProc proc);
int PQresultSetInstanceData(PGresult *result, PGEventProc proc, void *data);
void *PQresultInstanceData(const PGresult *result, PGEventProc proc);
int PQfireResultCreateEvents(PGconn *conn, PGresult *res);
#ifdef __cplusplus
}
#endif
#endif
