/* libpq-fe.h as oxipq 0.1.0 released it, less its comments. It never changes. */
#ifndef LIBPQ_FE_H
#define LIBPQ_FE_H
#include <stdint.h>
#include <stdio.h>
#include "postgres_ext.h"
#ifdef __cplusplus
extern "C" {
#endif
typedef struct pg_conn PGconn;
typedef struct pg_result PGresult;
typedef struct pg_cancel_conn PGcancelConn;
typedef struct pg_cancel PGcancel;
typedef enum {
    PGRES_POLLING_FAILED = 0,
    PGRES_POLLING_READING,
    PGRES_POLLING_WRITING,
    PGRES_POLLING_OK,
    PGRES_POLLING_ACTIVE,
} PostgresPollingStatusType;
typedef enum {
    PQPING_OK,
    PQPING_REJECT,
    PQPING_NO_RESPONSE,
    PQPING_NO_ATTEMPT,
} PGPing;
typedef enum {
    CONNECTION_OK,
    CONNECTION_BAD,
    CONNECTION_STARTED,
    CONNECTION_MADE,
    CONNECTION_AWAITING_RESPONSE,
    CONNECTION_AUTH_OK,
    CONNECTION_SETENV,
    CONNECTION_SSL_STARTUP,
    CONNECTION_NEEDED,
    CONNECTION_CHECK_WRITABLE,
    CONNECTION_CONSUME,
    CONNECTION_GSS_STARTUP,
    CONNECTION_CHECK_TARGET,
    CONNECTION_CHECK_STANDBY,
    CONNECTION_ALLOCATED,
    CONNECTION_AUTHENTICATING,
} ConnStatusType;
typedef enum {
    PQTRANS_IDLE,
    PQTRANS_ACTIVE,
    PQTRANS_INTRANS,
    PQTRANS_INERROR,
    PQTRANS_UNKNOWN,
} PGTransactionStatusType;
typedef enum {
    PQERRORS_TERSE,
    PQERRORS_DEFAULT,
    PQERRORS_VERBOSE,
    PQERRORS_SQLSTATE,
} PGVerbosity;
typedef enum {
    PQSHOW_CONTEXT_NEVER,
    PQSHOW_CONTEXT_ERRORS,
    PQSHOW_CONTEXT_ALWAYS,
} PGContextVisibility;
typedef enum {
    PGRES_EMPTY_QUERY,
    PGRES_COMMAND_OK,
    PGRES_TUPLES_OK,
    PGRES_COPY_OUT,
    PGRES_COPY_IN,
    PGRES_BAD_RESPONSE,
    PGRES_NONFATAL_ERROR,
    PGRES_FATAL_ERROR,
    PGRES_COPY_BOTH,
    PGRES_SINGLE_TUPLE,
    PGRES_PIPELINE_SYNC,
    PGRES_PIPELINE_ABORTED,
    PGRES_TUPLES_CHUNK,
} ExecStatusType;
typedef enum {
    PQ_PIPELINE_OFF,
    PQ_PIPELINE_ON,
    PQ_PIPELINE_ABORTED,
} PGpipelineStatus;
typedef enum {
    PQAUTHDATA_PROMPT_OAUTH_DEVICE,
    PQAUTHDATA_OAUTH_BEARER_TOKEN,
} PGauthData;
typedef struct _PQconninfoOption {
    char *keyword;
    char *envvar;
    char *compiled;
    char *val;
    char *label;
    char *dispchar;
    int dispsize;
} PQconninfoOption;
typedef struct pgNotify {
    char *relname;
    int be_pid;
    char *extra;
    struct pgNotify *next;
} PGnotify;
typedef int64_t pg_usec_time_t;
typedef void (*PQnoticeReceiver)(void *arg, const PGresult *res);
typedef void (*PQnoticeProcessor)(void *arg, const char *message);
typedef int (*PQsslKeyPassHook_OpenSSL_type)(char *buf, int size, PGconn *conn);
typedef int (*PQauthDataHook_type)(PGauthData type, PGconn *conn, void *data);
typedef struct pgresAttDesc {
    char *name;
    Oid tableid;
    int columnid;
    int format;
    Oid typid;
    int typlen;
    int atttypmod;
} PGresAttDesc;
typedef char pqbool;
typedef struct _PQprintOpt {
    pqbool header;
    pqbool align;
    pqbool standard;
    pqbool html3;
    pqbool expanded;
    pqbool pager;
    char *fieldSep;
    char *tableOpt;
    char *caption;
    char **fieldName;
} PQprintOpt;
typedef void (*pgthreadlock_t)(int acquire);
typedef struct _PGpromptOAuthDevice {
    const char *verification_uri;
    const char *user_code;
    const char *verification_uri_complete;
    int expires_in;
} PGpromptOAuthDevice;
typedef struct PGoauthBearerRequest {
    const char *openid_configuration;
    const char *scope;
    PostgresPollingStatusType (*async)(PGconn *conn, struct PGoauthBearerRequest *request, int *altsock);
    void (*cleanup)(PGconn *conn, struct PGoauthBearerRequest *request);
    char *token;
    void *user;
} PGoauthBearerRequest;
typedef struct {
    int len;
    int isint;
    union {
        int *ptr;
        int integer;
    } u;
} PQArgBlock;
PGconn *PQconnectdb(const char *conninfo);
PGconn *PQconnectdbParams(const char *const *keywords,
                          const char *const *values,
                          int expand_dbname);
PGconn *PQsetdbLogin(const char *pghost,
                     const char *pgport,
                     const char *pgoptions,
                     const char *pgtty,
                     const char *dbName,
                     const char *login,
                     const char *pwd);
PGconn *PQconnectStart(const char *conninfo);
PGconn *PQconnectStartParams(const char *const *keywords,
                             const char *const *values,
                             int expand_dbname);
PostgresPollingStatusType PQconnectPoll(PGconn *conn);
void PQfinish(PGconn *conn);
void PQreset(PGconn *conn);
int PQresetStart(PGconn *conn);
PostgresPollingStatusType PQresetPoll(PGconn *conn);
PGPing PQping(const char *conninfo);
PGPing PQpingParams(const char *const *keywords, const char *const *values, int expand_dbname);
PQconninfoOption *PQconninfo(PGconn *conn);
PQconninfoOption *PQconndefaults(void);
PQconninfoOption *PQconninfoParse(const char *conninfo, char **errmsg);
void PQconninfoFree(PQconninfoOption *connOptions);
char *PQdb(const PGconn *conn);
char *PQuser(const PGconn *conn);
char *PQpass(const PGconn *conn);
char *PQhost(const PGconn *conn);
char *PQhostaddr(const PGconn *conn);
char *PQport(const PGconn *conn);
char *PQtty(const PGconn *conn);
char *PQoptions(const PGconn *conn);
ConnStatusType PQstatus(const PGconn *conn);
PGTransactionStatusType PQtransactionStatus(const PGconn *conn);
const char *PQparameterStatus(const PGconn *conn, const char *paramName);
int PQprotocolVersion(const PGconn *conn);
int PQfullProtocolVersion(const PGconn *conn);
int PQserverVersion(const PGconn *conn);
char *PQerrorMessage(const PGconn *conn);
int PQsocket(const PGconn *conn);
int PQbackendPID(const PGconn *conn);
int PQconnectionNeedsPassword(const PGconn *conn);
int PQconnectionUsedPassword(const PGconn *conn);
int PQconnectionUsedGSSAPI(const PGconn *conn);
#define PQTRACE_SUPPRESS_TIMESTAMPS (1 << 0)
#define PQTRACE_REGRESS_MODE (1 << 1)
int PQclientEncoding(const PGconn *conn);
int PQsetClientEncoding(PGconn *conn, const char *encoding);
PGVerbosity PQsetErrorVerbosity(PGconn *conn, PGVerbosity verbosity);
PGContextVisibility PQsetErrorContextVisibility(PGconn *conn, PGContextVisibility show_context);
void PQtrace(PGconn *conn, FILE *debug_port);
void PQuntrace(PGconn *conn);
void PQsetTraceFlags(PGconn *conn, int flags);
#define PQ_QUERY_PARAM_MAX_LIMIT 65535
PGresult *PQexec(PGconn *conn, const char *query);
PGresult *PQexecParams(PGconn *conn,
                       const char *command,
                       int nParams,
                       const Oid *paramTypes,
                       const char *const *paramValues,
                       const int *paramLengths,
                       const int *paramFormats,
                       int resultFormat);
PGresult *PQprepare(PGconn *conn,
                    const char *stmtName,
                    const char *query,
                    int nParams,
                    const Oid *paramTypes);
PGresult *PQexecPrepared(PGconn *conn,
                         const char *stmtName,
                         int nParams,
                         const char *const *paramValues,
                         const int *paramLengths,
                         const int *paramFormats,
                         int resultFormat);
PGresult *PQdescribePrepared(PGconn *conn, const char *stmt);
PGresult *PQdescribePortal(PGconn *conn, const char *portal);
PGresult *PQclosePrepared(PGconn *conn, const char *stmt);
PGresult *PQclosePortal(PGconn *conn, const char *portal);
ExecStatusType PQresultStatus(const PGresult *res);
char *PQresStatus(ExecStatusType status);
char *PQresultErrorMessage(const PGresult *res);
char *PQresultVerboseErrorMessage(const PGresult *res,
                                  PGVerbosity verbosity,
                                  PGContextVisibility show_context);
char *PQresultErrorField(const PGresult *res, int fieldcode);
char *PQcmdStatus(PGresult *res);
char *PQcmdTuples(PGresult *res);
Oid PQoidValue(const PGresult *res);
char *PQoidStatus(const PGresult *res);
void PQclear(PGresult *res);
int PQntuples(const PGresult *res);
int PQnfields(const PGresult *res);
int PQbinaryTuples(const PGresult *res);
char *PQfname(const PGresult *res, int field_num);
int PQfnumber(const PGresult *res, const char *field_name);
Oid PQftable(const PGresult *res, int field_num);
int PQftablecol(const PGresult *res, int field_num);
int PQfformat(const PGresult *res, int field_num);
Oid PQftype(const PGresult *res, int field_num);
int PQfsize(const PGresult *res, int field_num);
int PQfmod(const PGresult *res, int field_num);
char *PQgetvalue(const PGresult *res, int tup_num, int field_num);
int PQgetlength(const PGresult *res, int tup_num, int field_num);
int PQgetisnull(const PGresult *res, int tup_num, int field_num);
int PQnparams(const PGresult *res);
Oid PQparamtype(const PGresult *res, int param_num);
char *PQescapeLiteral(PGconn *conn, const char *str, size_t len);
char *PQescapeIdentifier(PGconn *conn, const char *str, size_t len);
size_t PQescapeStringConn(PGconn *conn, char *to, const char *from, size_t length, int *error);
size_t PQescapeString(char *to, const char *from, size_t length);
unsigned char *PQescapeByteaConn(PGconn *conn,
                                 const unsigned char *from,
                                 size_t from_length,
                                 size_t *to_length);
unsigned char *PQescapeBytea(const unsigned char *from, size_t from_length, size_t *to_length);
unsigned char *PQunescapeBytea(const unsigned char *strtext, size_t *retbuflen);
int PQsendQuery(PGconn *conn, const char *query);
int PQsendQueryParams(PGconn *conn,
                      const char *command,
                      int nParams,
                      const Oid *paramTypes,
                      const char *const *paramValues,
                      const int *paramLengths,
                      const int *paramFormats,
                      int resultFormat);
int PQsendPrepare(PGconn *conn,
                  const char *stmtName,
                  const char *query,
                  int nParams,
                  const Oid *paramTypes);
int PQsendQueryPrepared(PGconn *conn,
                        const char *stmtName,
                        int nParams,
                        const char *const *paramValues,
                        const int *paramLengths,
                        const int *paramFormats,
                        int resultFormat);
int PQsendDescribePrepared(PGconn *conn, const char *stmt);
int PQsendDescribePortal(PGconn *conn, const char *portal);
int PQsendClosePrepared(PGconn *conn, const char *stmt);
int PQsendClosePortal(PGconn *conn, const char *portal);
PGresult *PQgetResult(PGconn *conn);
int PQisBusy(PGconn *conn);
int PQsetSingleRowMode(PGconn *conn);
int PQsetChunkedRowsMode(PGconn *conn, int chunkSize);
PGnotify *PQnotifies(PGconn *conn);
int PQconsumeInput(PGconn *conn);
int PQflush(PGconn *conn);
int PQsetnonblocking(PGconn *conn, int arg);
int PQisnonblocking(const PGconn *conn);
int PQsocketPoll(int sock, int forRead, int forWrite, pg_usec_time_t end_time);
pg_usec_time_t PQgetCurrentTimeUSec(void);
int PQenterPipelineMode(PGconn *conn);
int PQexitPipelineMode(PGconn *conn);
PGpipelineStatus PQpipelineStatus(const PGconn *conn);
int PQpipelineSync(PGconn *conn);
int PQsendPipelineSync(PGconn *conn);
int PQsendFlushRequest(PGconn *conn);
PGcancelConn *PQcancelCreate(PGconn *conn);
int PQcancelBlocking(PGcancelConn *cancelConn);
int PQcancelStart(PGcancelConn *cancelConn);
PostgresPollingStatusType PQcancelPoll(PGcancelConn *cancelConn);
ConnStatusType PQcancelStatus(const PGcancelConn *cancelConn);
int PQcancelSocket(const PGcancelConn *cancelConn);
char *PQcancelErrorMessage(const PGcancelConn *cancelConn);
void PQcancelReset(PGcancelConn *cancelConn);
void PQcancelFinish(PGcancelConn *cancelConn);
PGcancel *PQgetCancel(PGconn *conn);
void PQfreeCancel(PGcancel *cancel);
int PQcancel(PGcancel *cancel, char *errbuf, int errbufsize);
int PQrequestCancel(PGconn *conn);
int PQputCopyData(PGconn *conn, const char *buffer, int nbytes);
int PQputCopyEnd(PGconn *conn, const char *errormsg);
int PQgetCopyData(PGconn *conn, char **buffer, int nowait);
int PQgetline(PGconn *conn, char *buffer, int length);
int PQgetlineAsync(PGconn *conn, char *buffer, int bufsize);
int PQputline(PGconn *conn, const char *string);
int PQputnbytes(PGconn *conn, const char *buffer, int nbytes);
int PQendcopy(PGconn *conn);
PQnoticeReceiver PQsetNoticeReceiver(PGconn *conn, PQnoticeReceiver proc, void *arg);
PQnoticeProcessor PQsetNoticeProcessor(PGconn *conn, PQnoticeProcessor proc, void *arg);
Oid lo_creat(PGconn *conn, int mode);
Oid lo_create(PGconn *conn, Oid lobjId);
int lo_unlink(PGconn *conn, Oid lobjId);
int lo_open(PGconn *conn, Oid lobjId, int mode);
int lo_close(PGconn *conn, int fd);
int lo_read(PGconn *conn, int fd, char *buf, size_t len);
int lo_write(PGconn *conn, int fd, const char *buf, size_t len);
int lo_lseek(PGconn *conn, int fd, int offset, int whence);
int64_t lo_lseek64(PGconn *conn, int fd, int64_t offset, int whence);
int lo_tell(PGconn *conn, int fd);
int64_t lo_tell64(PGconn *conn, int fd);
int lo_truncate(PGconn *conn, int fd, size_t len);
int lo_truncate64(PGconn *conn, int fd, int64_t len);
Oid lo_import(PGconn *conn, const char *filename);
Oid lo_import_with_oid(PGconn *conn, const char *filename, Oid lobjId);
int lo_export(PGconn *conn, Oid lobjId, const char *filename);
PGresult *PQfn(PGconn *conn,
               int fnid,
               int *result_buf,
               int *result_len,
               int result_is_int,
               const PQArgBlock *args,
               int nargs);
char *PQencryptPassword(const char *passwd, const char *user);
char *PQencryptPasswordConn(PGconn *conn,
                            const char *passwd,
                            const char *user,
                            const char *algorithm);
PGresult *PQchangePassword(PGconn *conn, const char *user, const char *passwd);
int PQsslInUse(PGconn *conn);
void *PQsslStruct(PGconn *conn, const char *struct_name);
void *PQgetssl(PGconn *conn);
const char *PQsslAttribute(PGconn *conn, const char *attribute_name);
const char *const *PQsslAttributeNames(PGconn *conn);
void PQinitSSL(int do_init);
void PQinitOpenSSL(int do_ssl, int do_crypto);
PQsslKeyPassHook_OpenSSL_type PQgetSSLKeyPassHook_OpenSSL(void);
void PQsetSSLKeyPassHook_OpenSSL(PQsslKeyPassHook_OpenSSL_type hook);
int PQdefaultSSLKeyPassHook_OpenSSL(char *buf, int size, PGconn *conn);
int PQgssEncInUse(PGconn *conn);
void *PQgetgssctx(PGconn *conn);
void PQsetAuthDataHook(PQauthDataHook_type hook);
PQauthDataHook_type PQgetAuthDataHook(void);
int PQdefaultAuthDataHook(PGauthData type, PGconn *conn, void *data);
#define PG_COPYRES_ATTRS 1
#define PG_COPYRES_TUPLES 2
#define PG_COPYRES_EVENTS 4
#define PG_COPYRES_NOTICEHOOKS 8
PGresult *PQmakeEmptyPGresult(PGconn *conn, ExecStatusType status);
PGresult *PQcopyResult(const PGresult *src, int flags);
int PQsetResultAttrs(PGresult *res, int numAttributes, PGresAttDesc *attDescs);
int PQsetvalue(PGresult *res, int tup_num, int field_num, char *value, int len);
void *PQresultAlloc(PGresult *res, size_t nBytes);
size_t PQresultMemorySize(const PGresult *res);
void PQprint(FILE *fout, const PGresult *res, const PQprintOpt *po);
void PQdisplayTuples(const PGresult *res,
                     FILE *fp,
                     int fillAlign,
                     const char *fieldSep,
                     int printHeader,
                     int quiet);
void PQprintTuples(const PGresult *res,
                   FILE *fout,
                   int PrintAttNames,
                   int TerseOutput,
                   int colWidth);
int PQmblen(const char *s, int encoding);
int PQmblenBounded(const char *s, int encoding);
int PQdsplen(const char *s, int encoding);
int PQenv2encoding(void);
int pg_char_to_encoding(const char *name);
const char *pg_encoding_to_char(int encoding);
int pg_valid_server_encoding_id(int encoding);
#define LIBPQ_HAS_PIPELINING 1
#define LIBPQ_HAS_TRACE_FLAGS 1
#define LIBPQ_HAS_SSL_LIBRARY_DETECTION 1
#define LIBPQ_HAS_ASYNC_CANCEL 1
#define LIBPQ_HAS_CHANGE_PASSWORD 1
#define LIBPQ_HAS_CHUNK_MODE 1
#define LIBPQ_HAS_CLOSE_PREPARED 1
#define LIBPQ_HAS_SEND_PIPELINE_SYNC 1
#define LIBPQ_HAS_SOCKET_POLL 1
#define LIBPQ_HAS_FULL_PROTOCOL_VERSION 1
#define LIBPQ_HAS_PROMPT_OAUTH_DEVICE 1
int PQlibVersion(void);
int PQisthreadsafe(void);
pgthreadlock_t PQregisterThreadLock(pgthreadlock_t newhandler);
void PQfreemem(void *ptr);
#define PQnoPasswordSupplied "fe_sendauth: no password supplied\n"
#define PQsetdb(host, port, options, tty, dbname) \
    PQsetdbLogin(host, port, options, tty, dbname, NULL, NULL)
#define PQfreeNotify(notification) PQfreemem(notification)
#ifdef __cplusplus
}
#endif
#endif
