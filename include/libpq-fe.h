/*
 * The public interface of oxipq, a replacement for libpq 19.
 *
 * libpq-fe.h is generated from src/capi and build/: change those, then run `make headers`.
 */

#ifndef LIBPQ_FE_H
#define LIBPQ_FE_H

#include <stdint.h>
#include <stdio.h>

#include "postgres_ext.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The version of oxipq that this header belongs to. Stock libpq does not define it. */
#define OXIPQ_VERSION "0.1.0"

/** A connection to a server. */
typedef struct pg_conn PGconn;

/** The outcome of one command. It outlives its connection, until PQclear(). */
typedef struct pg_result PGresult;

/** A connection that carries one cancel request. */
typedef struct pg_cancel_conn PGcancelConn;

/** What PQcancel() needs, in a form that is safe to use from a signal handler. */
typedef struct pg_cancel PGcancel;

/** What a polling call wants next. */
typedef enum {
    PGRES_POLLING_FAILED = 0,
    /** Call again once the socket is readable. */
    PGRES_POLLING_READING,
    /** Call again once the socket is writable. */
    PGRES_POLLING_WRITING,
    PGRES_POLLING_OK,
    /** Never returned. */
    PGRES_POLLING_ACTIVE,
} PostgresPollingStatusType;

/** What PQping() found. */
typedef enum {
    /** The server accepts connections, though perhaps not with these credentials. */
    PQPING_OK,
    /** It is starting up, shutting down or recovering. */
    PQPING_REJECT,
    /** It could not be reached. */
    PQPING_NO_RESPONSE,
    /** The options were invalid, or there was no memory. */
    PQPING_NO_ATTEMPT,
} PGPing;

/** The state of a connection. All but the first two occur only while polling. */
typedef enum {
    CONNECTION_OK,
    CONNECTION_BAD,
    /** Waiting for the socket to connect. */
    CONNECTION_STARTED,
    /** Connected, and about to send. */
    CONNECTION_MADE,
    /** Waiting for the server's answer. */
    CONNECTION_AWAITING_RESPONSE,
    /** Authenticated, and waiting for the session to begin. */
    CONNECTION_AUTH_OK,
    /** Never returned. */
    CONNECTION_SETENV,
    /** Negotiating TLS. */
    CONNECTION_SSL_STARTUP,
    /** Never returned. */
    CONNECTION_NEEDED,
    /** Asking whether the session is read-only. */
    CONNECTION_CHECK_WRITABLE,
    /** Reading the rest of such an answer. */
    CONNECTION_CONSUME,
    /** Negotiating GSSAPI encryption. */
    CONNECTION_GSS_STARTUP,
    /** Never returned. */
    CONNECTION_CHECK_TARGET,
    /** Asking whether the server is a standby. */
    CONNECTION_CHECK_STANDBY,
    /** A cancel request that has not been started. */
    CONNECTION_ALLOCATED,
    /** Waiting for a third party to authenticate us. */
    CONNECTION_AUTHENTICATING,
} ConnStatusType;

/** Where a session is with its transaction. */
typedef enum {
    /** Outside a transaction block. */
    PQTRANS_IDLE,
    /** A command is running. */
    PQTRANS_ACTIVE,
    /** In a transaction block. */
    PQTRANS_INTRANS,
    /** In a failed transaction block. */
    PQTRANS_INERROR,
    /** Not connected. */
    PQTRANS_UNKNOWN,
} PGTransactionStatusType;

/** How much the text of an error or notice says. */
typedef enum {
    /** Severity, message and position, on one line. */
    PQERRORS_TERSE,
    /** Also the detail, the hint and the context. */
    PQERRORS_DEFAULT,
    /** Every field. */
    PQERRORS_VERBOSE,
    /** Severity and SQLSTATE alone. */
    PQERRORS_SQLSTATE,
} PGVerbosity;

/** When the text of an error or notice shows its CONTEXT. */
typedef enum {
    PQSHOW_CONTEXT_NEVER,
    /** In errors but not in notices, which is the default. */
    PQSHOW_CONTEXT_ERRORS,
    PQSHOW_CONTEXT_ALWAYS,
} PGContextVisibility;

/** What kind of outcome a result is. */
typedef enum {
    PGRES_EMPTY_QUERY,
    /** A command that returns no rows has succeeded. */
    PGRES_COMMAND_OK,
    /** A query has succeeded. In a row mode this result ends the rows, and has none. */
    PGRES_TUPLES_OK,
    PGRES_COPY_OUT,
    PGRES_COPY_IN,
    PGRES_BAD_RESPONSE,
    /** A notice. */
    PGRES_NONFATAL_ERROR,
    PGRES_FATAL_ERROR,
    PGRES_COPY_BOTH,
    /** One row, in single-row mode. */
    PGRES_SINGLE_TUPLE,
    /** A sync point in a pipeline. */
    PGRES_PIPELINE_SYNC,
    /** A command that was skipped, because an earlier one in the pipeline failed. */
    PGRES_PIPELINE_ABORTED,
    /** Some rows, in chunked mode. */
    PGRES_TUPLES_CHUNK,
} ExecStatusType;

/** Whether a connection is in pipeline mode. */
typedef enum {
    PQ_PIPELINE_OFF,
    PQ_PIPELINE_ON,
    /** A command has failed, and the server skips the rest up to the next sync point. */
    PQ_PIPELINE_ABORTED,
} PGpipelineStatus;

/** What the auth-data hook is asked for, which tells the type of its `data`. */
typedef enum {
    /** Show the user a PGpromptOAuthDevice. */
    PQAUTHDATA_PROMPT_OAUTH_DEVICE,
    /** Fill in a PGoauthBearerRequest. */
    PQAUTHDATA_OAUTH_BEARER_TOKEN,
    /**
     * Fill in a PGoauthBearerRequestV2. This is asked first, and the one above if the hook
     * returns 0.
     */
    PQAUTHDATA_OAUTH_BEARER_TOKEN_V2,
} PGauthData;

/** One connection option. An array of them ends with an entry whose keyword is NULL. */
typedef struct _PQconninfoOption {
    /** The option's name in a connection string. */
    char *keyword;
    /** The environment variable that supplies it, or NULL. */
    char *envvar;
    /** Its built-in default, or NULL. */
    char *compiled;
    /** Its value, or NULL. */
    char *val;
    /** A caption for it in a dialog. */
    char *label;
    /** How a dialog should show it: "" as it is, "*" hidden, "D" only when debugging. */
    char *dispchar;
    /** The width of its field in a dialog, in characters. */
    int dispsize;
} PQconninfoOption;

/** A NOTIFY that has arrived. It is one block: free it with PQfreemem(). */
typedef struct pgNotify {
    /** The channel. */
    char *relname;
    /** The server process that sent it. */
    int be_pid;
    /** The payload. */
    char *extra;
    /** Always NULL. */
    struct pgNotify *next;
} PGnotify;

/** Microseconds since the Unix epoch. */
typedef int64_t pg_usec_time_t;

/** Receives each notice as a result, which is freed when it returns. */
typedef void (*PQnoticeReceiver)(void *arg, const PGresult *res);

/** Receives the text of each notice from the default receiver. */
typedef void (*PQnoticeProcessor)(void *arg, const char *message);

/**
 * Writes the passphrase of an encrypted client key into `buf`, which holds `size` bytes, and
 * returns its length.
 */
typedef int (*PQsslKeyPassHook_OpenSSL_type)(char *buf, int size, PGconn *conn);

/**
 * Returns a positive number if it has dealt with `data`, 0 to leave that to the library, and a
 * negative number to fail the connection. It may inspect `conn`, but not close or reset it.
 */
typedef int (*PQauthDataHook_type)(PGauthData type, PGconn *conn, void *data);

/** Describes a column, for PQsetResultAttrs(). */
typedef struct pgresAttDesc {
    char *name;
    /** As PQftable() gives it. */
    Oid tableid;
    /** As PQftablecol() gives it. */
    int columnid;
    /** As PQfformat() gives it. */
    int format;
    /** As PQftype() gives it. */
    Oid typid;
    /** As PQfsize() gives it. */
    int typlen;
    /** As PQfmod() gives it. */
    int atttypmod;
} PGresAttDesc;

/** A flag: 0 or 1. */
typedef char pqbool;

/** How PQprint() lays a result out. */
typedef struct _PQprintOpt {
    /** Show the column names and the number of rows. */
    pqbool header;
    /** Pad the values to line up. */
    pqbool align;
    /** Draw a frame, and a rule under each row. */
    pqbool standard;
    /** Write HTML tables. The values are not escaped. */
    pqbool html3;
    /** Give each value a line of its own. */
    pqbool expanded;
    /** Send long output for a terminal through the command in PAGER. */
    pqbool pager;
    /** What stands between columns. */
    char *fieldSep;
    /** Attributes for HTML's table element, or NULL. */
    char *tableOpt;
    /** The HTML caption, or NULL. */
    char *caption;
    /** Names to show for the first columns, ending in NULL; or NULL. */
    char **fieldName;
} PQprintOpt;

/** Takes a lock if `acquire` is nonzero, and releases it otherwise. */
typedef void (*pgthreadlock_t)(int acquire);

/**
 * What the user needs for the built-in device flow. It lasts until the hook returns, and
 * its strings until the flow ends.
 */
typedef struct _PGpromptOAuthDevice {
    /** Where to go. */
    const char *verification_uri;
    /** What to enter there. */
    const char *user_code;
    /** Both in one, as for a QR code, or NULL. */
    const char *verification_uri_complete;
    /** For how many seconds the code is good. */
    int expires_in;
} PGpromptOAuthDevice;

/** A request for a token. A hook that handles it sets `token` or `async`. */
typedef struct PGoauthBearerRequest {
    /** The URI of the issuer's discovery document. */
    const char *openid_configuration;
    /** The scopes to ask for, separated by spaces, or NULL. */
    const char *scope;
    /**
     * Continues the application's flow without blocking. It sets `token` and returns
     * PGRES_POLLING_OK, or returns PGRES_POLLING_FAILED, or stores a descriptor in `*altsock` and
     * returns PGRES_POLLING_READING or PGRES_POLLING_WRITING to be called when that is ready.
     */
    PostgresPollingStatusType (*async)(PGconn *conn, struct PGoauthBearerRequest *request, int *altsock);
    /** If set, called once when the library is done with the request, however that came about. */
    void (*cleanup)(PGconn *conn, struct PGoauthBearerRequest *request);
    /** The bearer token, which must stay valid until `cleanup` is called. */
    char *token;
    /** For the application's own use. */
    void *user;
} PGoauthBearerRequest;

/**
 * A request for a token, with more fields. The callbacks are given the address of `v1`, which
 * they may cast to this type.
 */
typedef struct {
    PGoauthBearerRequest v1;
    /** The issuer's identifier, derived from `oauth_issuer`. */
    const char *issuer;
    /** Why the flow failed, for PQerrorMessage(). It must stay valid until `cleanup` is called. */
    const char *error;
} PGoauthBearerRequestV2;

/** An argument for PQfn(). */
typedef struct {
    /** The size in bytes, which is 2 or 4 for an integer; -1 for NULL. */
    int len;
    /** Nonzero if the value is `u.integer`. */
    int isint;
    union {
        /** The bytes, in the server's binary format. */
        int *ptr;
        int integer;
    } u;
} PQArgBlock;

/* ----------------------------------------------------------------------------------------------
 * Opening, resetting and closing connections.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Connects with a keyword string or a URI, and waits for the outcome.
 *
 * Check PQstatus(), and call PQfinish() whatever it says. Returns NULL only without memory.
 */
PGconn *PQconnectdb(const char *conninfo);

/**
 * Like PQconnectdb(), with two arrays that end at the first NULL keyword. If `expand_dbname` is
 * not 0, the first "dbname" may itself be a connection string.
 */
PGconn *PQconnectdbParams(const char *const *keywords,
                          const char *const *values,
                          int expand_dbname);

/**
 * Like PQconnectdb(), with a fixed set of options. NULL or "" means the default. `dbName` may be
 * a connection string, and `pgtty` is ignored.
 */
PGconn *PQsetdbLogin(const char *pghost,
                     const char *pgport,
                     const char *pgoptions,
                     const char *pgtty,
                     const char *dbName,
                     const char *login,
                     const char *pwd);

/**
 * Begins PQconnectdb() without waiting. Unless PQstatus() is CONNECTION_BAD, wait until PQsocket()
 * is writable, and call PQconnectPoll().
 *
 * Host names are still looked up with blocking calls, and connect_timeout is ignored, unless the
 * environment has OXIPQ_ASYNC_CONNECT=1.
 */
PGconn *PQconnectStart(const char *conninfo);

/** PQconnectStart() with the arguments of PQconnectdbParams(). */
PGconn *PQconnectStartParams(const char *const *keywords,
                             const char *const *values,
                             int expand_dbname);

/** Continues a connect. Ask PQsocket() anew before each wait: it may have changed. */
PostgresPollingStatusType PQconnectPoll(PGconn *conn);

/** Closes the connection and frees it. NULL is allowed. */
void PQfinish(PGconn *conn);

/** Closes the connection, connects again with the same options, and waits for the outcome. */
void PQreset(PGconn *conn);

/** Begins PQreset() without waiting. Returns 1 if PQresetPoll() is to follow, and 0 on failure. */
int PQresetStart(PGconn *conn);

/** PQconnectPoll() for a reset. */
PostgresPollingStatusType PQresetPoll(PGconn *conn);

/** Tells whether a server is up. The user, password and database need not be valid. */
PGPing PQping(const char *conninfo);

/** PQping() with the arguments of PQconnectdbParams(). */
PGPing PQpingParams(const char *const *keywords, const char *const *values, int expand_dbname);

/** The options that a connection uses, to free with PQconninfoFree(). NULL without memory. */
PQconninfoOption *PQconninfo(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Connection options: parsing them, and listing their defaults.
 * ---------------------------------------------------------------------------------------------- */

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

/** Frees an array of options, first wiping its values. NULL is allowed. */
void PQconninfoFree(PQconninfoOption *connOptions);

/* ----------------------------------------------------------------------------------------------
 * Connection status. A string stays valid until the connection is finished, unless noted.
 * ---------------------------------------------------------------------------------------------- */

/** The name of the database. */
char *PQdb(const PGconn *conn);

/** The name of the user. */
char *PQuser(const PGconn *conn);

/** The password for the current host, or "". */
char *PQpass(const PGconn *conn);

/** The current host: a name, an address or a socket directory. "" if there is none. */
char *PQhost(const PGconn *conn);

/** The numeric address in use, or "". It is valid until another address is tried. */
char *PQhostaddr(const PGconn *conn);

/** The port of the current host. */
char *PQport(const PGconn *conn);

/** Obsolete: always "". */
char *PQtty(const PGconn *conn);

/** The command-line options that were sent to the server. */
char *PQoptions(const PGconn *conn);

/** Whether the connection works, has failed, or is still being made. */
ConnStatusType PQstatus(const PGconn *conn);

/** Whether the session is in a transaction. */
PGTransactionStatusType PQtransactionStatus(const PGconn *conn);

/**
 * A setting that the server reports, such as "TimeZone", or NULL. It is valid until it changes.
 *
 * "oxipq_version" gives the OXIPQ_VERSION of the library in use. Stock libpq gives NULL for it.
 */
const char *PQparameterStatus(const PGconn *conn, const char *paramName);

/** The major version of the protocol: 3, or 0 on a bad connection. */
int PQprotocolVersion(const PGconn *conn);

/** The version of the protocol as major * 10000 + minor, or 0 on a bad connection. */
int PQfullProtocolVersion(const PGconn *conn);

/** The version of the server, such as 180006 for 18.6, or 0 on a bad connection. */
int PQserverVersion(const PGconn *conn);

/** Why the last call failed, in lines that end in newlines. It is valid until the next call. */
char *PQerrorMessage(const PGconn *conn);

/** The descriptor to wait on, or -1. It may change while connecting. */
int PQsocket(const PGconn *conn);

/** The process id of the server's backend, or 0 when not connected. */
int PQbackendPID(const PGconn *conn);

/** 1 if the server wanted a password and there was none, so that prompting for one may help. */
int PQconnectionNeedsPassword(const PGconn *conn);

/** 1 if the server asked for a password. */
int PQconnectionUsedPassword(const PGconn *conn);

/** 1 if the connection was authenticated through GSSAPI. */
int PQconnectionUsedGSSAPI(const PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Settings of a connection: client encoding, the wording of errors, and tracing.
 * ---------------------------------------------------------------------------------------------- */

/** PQsetTraceFlags(): leave out the time stamps. */
#define PQTRACE_SUPPRESS_TIMESTAMPS (1 << 0)

/** PQsetTraceFlags(): mask what differs from run to run, such as object ids. */
#define PQTRACE_REGRESS_MODE (1 << 1)

/** The id of the connection's client encoding, or -1 if it is not connected. */
int PQclientEncoding(const PGconn *conn);

/** Asks the server for another client encoding; "auto" means the locale's. Returns 0, or -1. */
int PQsetClientEncoding(PGconn *conn, const char *encoding);

/** Sets how much later errors and notices say, and returns the old setting. */
PGVerbosity PQsetErrorVerbosity(PGconn *conn, PGVerbosity verbosity);

/** Sets when later errors and notices show their CONTEXT, and returns the old setting. */
PGContextVisibility PQsetErrorContextVisibility(PGconn *conn, PGContextVisibility show_context);

/** Writes a line to `debug_port` for each protocol message, and clears the trace flags. */
void PQtrace(PGconn *conn, FILE *debug_port);

/** Stops tracing, and flushes the file. */
void PQuntrace(PGconn *conn);

/** Sets the PQTRACE flags. Call it after PQtrace(). */
void PQsetTraceFlags(PGconn *conn, int flags);

/* ----------------------------------------------------------------------------------------------
 * Commands that wait for their result.
 * ---------------------------------------------------------------------------------------------- */

/** The most parameters that a statement can have. */
#define PQ_QUERY_PARAM_MAX_LIMIT 65535

/**
 * Runs one or more SQL statements, and returns the last one's result. Returns NULL if they could
 * not be sent; see PQerrorMessage(). Not allowed in pipeline mode, nor is any call of this kind.
 */
PGresult *PQexec(PGconn *conn, const char *query);

/**
 * Runs one statement with the parameters $1, $2 and so on. Any of the arrays may be NULL: then the
 * server infers the types, all values are NULL, or all are text. Format 1 means binary, and only
 * binary values need a length.
 */
PGresult *PQexecParams(PGconn *conn,
                       const char *command,
                       int nParams,
                       const Oid *paramTypes,
                       const char *const *paramValues,
                       const int *paramLengths,
                       const int *paramFormats,
                       int resultFormat);

/** Prepares a statement under a name; "" replaces the unnamed one. */
PGresult *PQprepare(PGconn *conn,
                    const char *stmtName,
                    const char *query,
                    int nParams,
                    const Oid *paramTypes);

/** Runs a prepared statement, with parameters as for PQexecParams(). */
PGresult *PQexecPrepared(PGconn *conn,
                         const char *stmtName,
                         int nParams,
                         const char *const *paramValues,
                         const int *paramLengths,
                         const int *paramFormats,
                         int resultFormat);

/** Fetches a prepared statement's parameter types and columns. */
PGresult *PQdescribePrepared(PGconn *conn, const char *stmt);

/** Fetches the columns of a portal, such as a cursor. */
PGresult *PQdescribePortal(PGconn *conn, const char *portal);

/** Frees a prepared statement on the server. An unknown name is no error. */
PGresult *PQclosePrepared(PGconn *conn, const char *stmt);

/** Closes a portal on the server. An unknown name is no error. */
PGresult *PQclosePortal(PGconn *conn, const char *portal);

/* ----------------------------------------------------------------------------------------------
 * What a result says about its command: status, error and tag.
 * ---------------------------------------------------------------------------------------------- */

/** The result's status; PGRES_FATAL_ERROR for NULL. */
ExecStatusType PQresultStatus(const PGresult *res);

/** The name of a status. */
char *PQresStatus(ExecStatusType status);

/** The error's text, or "" if there was none. */
char *PQresultErrorMessage(const PGresult *res);

/** The error's text at another verbosity. Free it with PQfreemem(). */
char *PQresultVerboseErrorMessage(const PGresult *res,
                                  PGVerbosity verbosity,
                                  PGContextVisibility show_context);

/** One of the error's PG_DIAG fields, or NULL if it has no such field. */
char *PQresultErrorField(const PGresult *res, int fieldcode);

/** The command's tag, such as "INSERT 0 3". */
char *PQcmdStatus(PGresult *res);

/** The number of rows that the command touched, in digits; "" for a command that has no count. */
char *PQcmdTuples(PGresult *res);

/** The object id in an INSERT's tag, which servers since version 12 always give as InvalidOid. */
Oid PQoidValue(const PGresult *res);

/** Obsolete. PQoidValue() in digits, in a buffer that the next call reuses; "" for other commands. */
char *PQoidStatus(const PGresult *res);

/** Frees a result, and with it every pointer that came from it. */
void PQclear(PGresult *res);

/* ----------------------------------------------------------------------------------------------
 * A result's rows, columns and parameter types. An index out of range raises a notice.
 * ---------------------------------------------------------------------------------------------- */

/** The number of rows. */
int PQntuples(const PGresult *res);

/** The number of columns. */
int PQnfields(const PGresult *res);

/** Returns 1 if every column is binary, or for a binary COPY. */
int PQbinaryTuples(const PGresult *res);

/** A column's name. Rows and columns count from 0. */
char *PQfname(const PGresult *res, int field_num);

/** The number of the first column with this name, or -1. As in SQL, case counts only in quotes. */
int PQfnumber(const PGresult *res, const char *field_name);

/** The table that a column comes from, or InvalidOid. */
Oid PQftable(const PGresult *res, int field_num);

/** A column's number in the table that it comes from, counting from 1; or 0. */
int PQftablecol(const PGresult *res, int field_num);

/** A column's format: 0 for text, 1 for binary. */
int PQfformat(const PGresult *res, int field_num);

/** A column's data type. */
Oid PQftype(const PGresult *res, int field_num);

/** The size of a column's type on the server; negative if that varies. */
int PQfsize(const PGresult *res, int field_num);

/** A column's type modifier, such as a length limit; -1 if it has none. */
int PQfmod(const PGresult *res, int field_num);

/**
 * A value, valid until PQclear(). Every value ends in NUL, a binary one is aligned to 8 bytes,
 * and SQL's NULL reads as "".
 */
char *PQgetvalue(const PGresult *res, int tup_num, int field_num);

/** A value's length in bytes, without the NUL. */
int PQgetlength(const PGresult *res, int tup_num, int field_num);

/** Returns 1 if a value is SQL's NULL. */
int PQgetisnull(const PGresult *res, int tup_num, int field_num);

/** The number of parameters, in a result from PQdescribePrepared(). */
int PQnparams(const PGresult *res);

/** A parameter's data type, in a result from PQdescribePrepared(). */
Oid PQparamtype(const PGresult *res, int param_num);

/* ----------------------------------------------------------------------------------------------
 * Putting strings and binary data into SQL text, and reading `bytea` back.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Quotes at most `len` bytes of `str` as a string literal. Free it with PQfreemem().
 * Returns NULL, with the reason in PQerrorMessage(), if they are invalid in the client encoding.
 */
char *PQescapeLiteral(PGconn *conn, const char *str, size_t len);

/** Like PQescapeLiteral(), but quotes a name, such as that of a table. */
char *PQescapeIdentifier(PGconn *conn, const char *str, size_t len);

/**
 * Escapes at most `length` bytes of `from` for use between single quotes, into `to`, which needs
 * room for 2 * length + 1 bytes. Returns the length written, without the NUL. Sets `*error`, if
 * given, to 1 for text that is invalid in the client encoding; the server will reject the output.
 */
size_t PQescapeStringConn(PGconn *conn, char *to, const char *from, size_t length, int *error);

/**
 * PQescapeStringConn() by the settings that any server last reported to this process, and with
 * no report of errors. Unsafe in a program whose connections differ in those.
 */
size_t PQescapeString(char *to, const char *from, size_t length);

/**
 * Escapes binary data for use between single quotes, as a bytea. Free it with PQfreemem().
 * `*to_length` counts the final NUL. Returns NULL, with the reason in PQerrorMessage(), on failure.
 */
unsigned char *PQescapeByteaConn(PGconn *conn,
                                 const unsigned char *from,
                                 size_t from_length,
                                 size_t *to_length);

/**
 * PQescapeByteaConn() in the older, longer format, by the settings that any server last reported
 * to this process. Unsafe in a program whose connections differ in those.
 */
unsigned char *PQescapeBytea(const unsigned char *from, size_t from_length, size_t *to_length);

/**
 * Turns the text of a bytea value, as PQgetvalue() gives it, into `*retbuflen` bytes.
 * Free them with PQfreemem(). Returns NULL without memory.
 */
unsigned char *PQunescapeBytea(const unsigned char *strtext, size_t *retbuflen);

/* ----------------------------------------------------------------------------------------------
 * Commands that return once they are sent.
 * ---------------------------------------------------------------------------------------------- */

/**
 * PQexec() without the wait. Call PQgetResult() until it returns NULL. Not allowed in pipeline
 * mode. Every call of this kind returns 1 if the command is sent or queued, and otherwise 0. Its
 * arguments may be overwritten as soon as it returns.
 */
int PQsendQuery(PGconn *conn, const char *query);

/** PQexecParams() without the wait. */
int PQsendQueryParams(PGconn *conn,
                      const char *command,
                      int nParams,
                      const Oid *paramTypes,
                      const char *const *paramValues,
                      const int *paramLengths,
                      const int *paramFormats,
                      int resultFormat);

/** PQprepare() without the wait. */
int PQsendPrepare(PGconn *conn,
                  const char *stmtName,
                  const char *query,
                  int nParams,
                  const Oid *paramTypes);

/** PQexecPrepared() without the wait. */
int PQsendQueryPrepared(PGconn *conn,
                        const char *stmtName,
                        int nParams,
                        const char *const *paramValues,
                        const int *paramLengths,
                        const int *paramFormats,
                        int resultFormat);

/** PQdescribePrepared() without the wait. */
int PQsendDescribePrepared(PGconn *conn, const char *stmt);

/** PQdescribePortal() without the wait. */
int PQsendDescribePortal(PGconn *conn, const char *portal);

/** PQclosePrepared() without the wait. */
int PQsendClosePrepared(PGconn *conn, const char *stmt);

/** PQclosePortal() without the wait. */
int PQsendClosePortal(PGconn *conn, const char *portal);

/* ----------------------------------------------------------------------------------------------
 * Collecting the results of commands that were sent, and notifications.
 * ---------------------------------------------------------------------------------------------- */

/** Waits for the next result. NULL ends each command's results; none follows PGRES_PIPELINE_SYNC. */
PGresult *PQgetResult(PGconn *conn);

/** Returns 1 if PQgetResult() would have to wait. It reads nothing: see PQconsumeInput(). */
int PQisBusy(PGconn *conn);

/**
 * Makes each row of the current query a result of its own. Call it before any of the reply is
 * parsed; later it returns 0.
 */
int PQsetSingleRowMode(PGconn *conn);

/** Like PQsetSingleRowMode(), with up to `chunkSize` rows to a result. */
int PQsetChunkedRowsMode(PGconn *conn, int chunkSize);

/** Takes the oldest notification, or returns NULL. It reads nothing: see PQconsumeInput(). */
PGnotify *PQnotifies(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Non-blocking I/O.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Reads what has arrived, without waiting; in non-blocking mode it also flushes.
 * Returns 0 on error.
 */
int PQconsumeInput(PGconn *conn);

/**
 * Sends what is buffered. Returns 0 when all has gone, -1 on error, and 1 if some remains, which
 * only happens in non-blocking mode: then wait for the socket to be writable or readable.
 */
int PQflush(PGconn *conn);

/**
 * In non-blocking mode, sending buffers what the socket will not take instead of waiting.
 * Returns 0, or -1 if the connection is bad or its buffer could not be flushed first.
 */
int PQsetnonblocking(PGconn *conn, int arg);

/** Returns 1 in non-blocking mode. */
int PQisnonblocking(const PGconn *conn);

/**
 * Waits for a socket until `end_time`; -1 waits for ever and 0 not at all. Returns 1 if it is
 * ready, 0 if not, and -1 with errno set on an error or a signal.
 */
int PQsocketPoll(int sock, int forRead, int forWrite, pg_usec_time_t end_time);

/** The current time, on the clock that PQsocketPoll() uses. */
pg_usec_time_t PQgetCurrentTimeUSec(void);

/* ----------------------------------------------------------------------------------------------
 * Pipeline mode.
 * ---------------------------------------------------------------------------------------------- */

/** Allows commands to be sent without waiting for earlier results. Returns 0 if one is running. */
int PQenterPipelineMode(PGconn *conn);

/** Leaves pipeline mode. Returns 0 while there are results to collect. */
int PQexitPipelineMode(PGconn *conn);

/** The state of the pipeline, as of the last result that was parsed. */
PGpipelineStatus PQpipelineStatus(const PGconn *conn);

/**
 * Adds a sync point, which ends an implicit transaction and any abort, and flushes.
 * Its result is PGRES_PIPELINE_SYNC. Returns 0 on failure, and then no result will come.
 */
int PQpipelineSync(PGconn *conn);

/** PQpipelineSync() without the flush, and so without a system call. Follow a batch with PQflush(). */
int PQsendPipelineSync(PGconn *conn);

/**
 * Asks the server to send the results so far, without a sync point. The request has no result of
 * its own, and waits in the buffer like any other.
 */
int PQsendFlushRequest(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Cancelling queries in progress.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Prepares a request that cancels whatever `conn` is running when the request arrives. It is
 * encrypted as `conn` is, and may be used from another thread.
 *
 * Check PQcancelStatus(), and call PQcancelFinish() whatever it says. NULL without memory.
 */
PGcancelConn *PQcancelCreate(PGconn *conn);

/** Sends the request and waits. 1 means that the server got it, not that it stopped anything. */
int PQcancelBlocking(PGcancelConn *cancelConn);

/** Begins to send the request. On 1, wait until PQcancelSocket() is writable, and poll. */
int PQcancelStart(PGcancelConn *cancelConn);

/** PQconnectPoll() for a cancel request. */
PostgresPollingStatusType PQcancelPoll(PGcancelConn *cancelConn);

/** CONNECTION_ALLOCATED before the request is started, and CONNECTION_OK once it is delivered. */
ConnStatusType PQcancelStatus(const PGcancelConn *cancelConn);

/** The descriptor to wait on, or -1. It may change between polls. */
int PQcancelSocket(const PGcancelConn *cancelConn);

/** Why the request failed. */
char *PQcancelErrorMessage(const PGcancelConn *cancelConn);

/** Makes the request ready to be sent again. */
void PQcancelReset(PGcancelConn *cancelConn);

/** Frees the request. NULL is allowed. */
void PQcancelFinish(PGcancelConn *cancelConn);

/** What PQcancel() needs, to free with PQfreeCancel(). NULL if `conn` is not open. */
PGcancel *PQgetCancel(PGconn *conn);

/** Frees what PQgetCancel() returned. NULL is allowed. */
void PQfreeCancel(PGcancel *cancel);

/**
 * Sends a cancel request, unencrypted, and waits. It is safe in a signal handler and keeps errno.
 *
 * Returns 1, or 0 with a message in `errbuf`, for which 256 bytes are enough.
 */
int PQcancel(PGcancel *cancel, char *errbuf, int errbufsize);

/** Obsolete: PQcancel() with its message in PQerrorMessage(), and so not safe in a signal handler. */
int PQrequestCancel(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Sending and receiving the rows of a COPY.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Sends `nbytes` of COPY data, which need not be whole rows. The buffer may be overwritten as soon
 * as the call returns. Returns 1, or -1 on error. In non-blocking mode it returns 0 if the data
 * could not be queued: wait until the socket is writable, and try again.
 */
int PQputCopyData(PGconn *conn, const char *buffer, int nbytes);

/**
 * Ends a COPY FROM STDIN, or makes it fail with `errormsg`. Returns 1, or -1 on error. In
 * non-blocking mode, follow it with PQflush(). PQgetResult() gives the outcome.
 */
int PQputCopyEnd(PGconn *conn, const char *errormsg);

/**
 * Stores the next row in `*buffer`, to be freed with PQfreemem(), and returns its length. Returns
 * -1 after the last row, -2 on error, and 0 if `nowait` is set and no whole row has arrived.
 */
int PQgetCopyData(PGconn *conn, char **buffer, int nowait);

/**
 * Obsolete. Reads a line of a text COPY, without its newline; the line after the last is `\.`.
 * Returns 0, or 1 if the line is longer than the buffer, or EOF on error.
 */
int PQgetline(PGconn *conn, char *buffer, int length);

/**
 * Obsolete. Reads as much of a row as fits, without waiting and without adding a NUL. Returns its
 * length, 0 if no whole row has arrived, or -1 after the last.
 */
int PQgetlineAsync(PGconn *conn, char *buffer, int bufsize);

/** Obsolete. PQputCopyData() for a string; returns 0, or EOF on error. */
int PQputline(PGconn *conn, const char *string);

/** Obsolete. PQputCopyData(), but returns 0, or EOF on error. */
int PQputnbytes(PGconn *conn, const char *buffer, int nbytes);

/** Obsolete. Ends a COPY in either direction and takes its result. Returns 0 if it succeeded. */
int PQendcopy(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * Notice processing.
 * ---------------------------------------------------------------------------------------------- */

/** Installs a notice receiver and returns the old one. With a NULL `proc`, only returns it. */
PQnoticeReceiver PQsetNoticeReceiver(PGconn *conn, PQnoticeReceiver proc, void *arg);

/**
 * Installs a notice processor and returns the old one. With a NULL `proc`, only returns it.
 * The default one prints to stderr.
 */
PQnoticeProcessor PQsetNoticeProcessor(PGconn *conn, PQnoticeProcessor proc, void *arg);

/* ----------------------------------------------------------------------------------------------
 * Large objects. A descriptor lasts until the end of its transaction.
 * ---------------------------------------------------------------------------------------------- */

/** Creates a large object and returns its id, or InvalidOid. The mode is ignored. */
Oid lo_creat(PGconn *conn, int mode);

/**
 * Creates a large object with this id, or with any if that is InvalidOid. Returns the id, or
 * InvalidOid.
 */
Oid lo_create(PGconn *conn, Oid lobjId);

/** Deletes a large object. Returns 1, or -1. */
int lo_unlink(PGconn *conn, Oid lobjId);

/**
 * Opens a large object until the end of the transaction, with INV_READ or INV_WRITE from
 * libpq/libpq-fs.h. Returns a descriptor, or -1.
 */
int lo_open(PGconn *conn, Oid lobjId, int mode);

/** Closes a descriptor. Returns 0, or -1. */
int lo_close(PGconn *conn, int fd);

/** Reads up to `len` bytes. Returns how many, or -1. */
int lo_read(PGconn *conn, int fd, char *buf, size_t len);

/** Writes `len` bytes. Returns how many, or -1. */
int lo_write(PGconn *conn, int fd, const char *buf, size_t len);

/** Moves the position as lseek() does. Returns the new one, or -1. */
int lo_lseek(PGconn *conn, int fd, int offset, int whence);

/** lo_lseek() for positions past 2 GB. */
int64_t lo_lseek64(PGconn *conn, int fd, int64_t offset, int whence);

/** The position, or -1. */
int lo_tell(PGconn *conn, int fd);

/** lo_tell() for positions past 2 GB. */
int64_t lo_tell64(PGconn *conn, int fd);

/** Cuts the object, or pads it with zeroes, to `len` bytes. Returns 0, or -1. */
int lo_truncate(PGconn *conn, int fd, size_t len);

/** lo_truncate() for lengths past 2 GB. */
int lo_truncate64(PGconn *conn, int fd, int64_t len);

/** Stores a file of the client's as a new large object. Returns its id, or InvalidOid. */
Oid lo_import(PGconn *conn, const char *filename);

/** lo_import() under this id, or under any if that is InvalidOid. */
Oid lo_import_with_oid(PGconn *conn, const char *filename, Oid lobjId);

/** Writes a large object to a file of the client's. Returns 1, or -1. */
int lo_export(PGconn *conn, Oid lobjId, const char *filename);

/* ----------------------------------------------------------------------------------------------
 * The fast-path interface.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Obsolete. Calls the server function `fnid`, and stores its value in `result_buf`, which must be
 * large enough, and its length in `*result_len` (-1 for NULL).
 */
PGresult *PQfn(PGconn *conn,
               int fnid,
               int *result_buf,
               int *result_len,
               int result_is_int,
               const PQArgBlock *args,
               int nargs);

/* ----------------------------------------------------------------------------------------------
 * Setting passwords without sending them in the clear.
 * ---------------------------------------------------------------------------------------------- */

/**
 * The MD5 form of a password, to free with PQfreemem(); NULL without memory.
 * Prefer PQencryptPasswordConn().
 */
char *PQencryptPassword(const char *passwd, const char *user);

/**
 * The form of a password that the server stores, to free with PQfreemem(); NULL on failure.
 *
 * `algorithm` is "scram-sha-256" or "md5". If it is NULL, a blocking query asks the server.
 */
char *PQencryptPasswordConn(PGconn *conn,
                            const char *passwd,
                            const char *user,
                            const char *algorithm);

/**
 * Sets a user's password, sending only its hash. Returns the result of ALTER USER, or NULL if
 * that could not be sent.
 */
PGresult *PQchangePassword(PGconn *conn, const char *user, const char *passwd);

/* ----------------------------------------------------------------------------------------------
 * TLS: facts about a connection, and the passphrase of the client's key.
 * ---------------------------------------------------------------------------------------------- */

/** 1 if the connection is encrypted with TLS. */
int PQsslInUse(PGconn *conn);

/**
 * The connection's `SSL *` if `struct_name` is "OpenSSL" and TLS is in use, or else NULL.
 * Connections share its `SSL_CTX`, which must not be changed. The portable library always
 * returns NULL, because its OpenSSL is not the application's.
 */
void *PQsslStruct(PGconn *conn, const char *struct_name);

/** The same as PQsslStruct(conn, "OpenSSL"). */
void *PQgetssl(PGconn *conn);

/**
 * One of the facts that PQsslAttributeNames() lists, or NULL for another name or without TLS.
 * "library" can also be asked of a NULL connection.
 */
const char *PQsslAttribute(PGconn *conn, const char *attribute_name);

/**
 * The names that PQsslAttribute() knows, ending in NULL. There are none for a connection without
 * TLS.
 */
const char *const *PQsslAttributeNames(PGconn *conn);

/** Does nothing: OpenSSL initialises itself. */
void PQinitSSL(int do_init);

/** Does nothing: OpenSSL initialises itself. */
void PQinitOpenSSL(int do_ssl, int do_crypto);

/** The hook that PQsetSSLKeyPassHook_OpenSSL() installed, or NULL. */
PQsslKeyPassHook_OpenSSL_type PQgetSSLKeyPassHook_OpenSSL(void);

/**
 * Installs a hook for all connections, which takes the place of the `sslpassword` option and of
 * OpenSSL's prompt. NULL removes it.
 */
void PQsetSSLKeyPassHook_OpenSSL(PQsslKeyPassHook_OpenSSL_type hook);

/**
 * A hook that answers with the `sslpassword` option, or with an empty string. Installing it keeps
 * OpenSSL from ever prompting.
 */
int PQdefaultSSLKeyPassHook_OpenSSL(char *buf, int size, PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * GSSAPI: facts about a connection.
 * ---------------------------------------------------------------------------------------------- */

/** 1 if the connection is encrypted by GSSAPI. */
int PQgssEncInUse(PGconn *conn);

/**
 * The `gss_ctx_id_t` that encrypts the connection or that authenticated it, or else NULL.
 * It belongs to the connection.
 */
void *PQgetgssctx(PGconn *conn);

/* ----------------------------------------------------------------------------------------------
 * The hook through which an application takes part in OAuth.
 * ---------------------------------------------------------------------------------------------- */

/**
 * Installs a hook for all connections. NULL restores the default. A hook should pass what it does
 * not handle to the one that it replaced.
 */
void PQsetAuthDataHook(PQauthDataHook_type hook);

/** The current hook, which is never NULL. */
PQauthDataHook_type PQgetAuthDataHook(void);

/** The hook that handles nothing: it returns 0. */
int PQdefaultAuthDataHook(PGauthData type, PGconn *conn, void *data);

/* ----------------------------------------------------------------------------------------------
 * Results that the application builds or copies.
 * ---------------------------------------------------------------------------------------------- */

/** PQcopyResult(): copy the column descriptions. */
#define PG_COPYRES_ATTRS 1

/** PQcopyResult(): copy the rows, and so the column descriptions too. */
#define PG_COPYRES_TUPLES 2

/** PQcopyResult(): copy the event procedures, without their instance data. */
#define PG_COPYRES_EVENTS 4

/** PQcopyResult(): copy the notice hooks. */
#define PG_COPYRES_NOTICEHOOKS 8

/**
 * Makes a result with no columns. If `conn` is not NULL, the result gets its hooks and, for an
 * error status, its error message. Returns NULL without memory.
 */
PGresult *PQmakeEmptyPGresult(PGconn *conn, ExecStatusType status);

/** Makes a PGRES_TUPLES_OK result with the tag of `src`, and whatever the PG_COPYRES flags name. */
PGresult *PQcopyResult(const PGresult *src, int flags);

/** Gives a result that has no columns a copy of these. Returns 0 on failure. */
int PQsetResultAttrs(PGresult *res, int numAttributes, PGresAttDesc *attDescs);

/**
 * Sets a value to a copy of `len` bytes, or to NULL if `len` is -1 or `value` is NULL. A `tup_num`
 * equal to PQntuples() adds a row. Earlier values stay where they are. Returns 0 on failure.
 */
int PQsetvalue(PGresult *res, int tup_num, int field_num, char *value, int len);

/** Aligned memory that is freed with the result, or NULL. */
void *PQresultAlloc(PGresult *res, size_t nBytes);

/** The bytes that the result holds. */
size_t PQresultMemorySize(const PGresult *res);

/* ----------------------------------------------------------------------------------------------
 * Printing a whole result to a C stream.
 * ---------------------------------------------------------------------------------------------- */

/** Prints a result to `fout`, or to stdout if that is NULL. */
void PQprint(FILE *fout, const PGresult *res, const PQprintOpt *po);

/**
 * Prints a result to `fp`, or to stdout if that is NULL, with `fieldSep` (a space if NULL) after
 * each value. Unless `quiet`, the number of rows follows.
 */
void PQdisplayTuples(const PGresult *res,
                     FILE *fp,
                     int fillAlign,
                     const char *fieldSep,
                     int printHeader,
                     int quiet);

/** Prints a result to `fout` in columns of at least `colWidth`, with borders unless `TerseOutput`. */
void PQprintTuples(const PGresult *res,
                   FILE *fout,
                   int PrintAttNames,
                   int TerseOutput,
                   int colWidth);

/* ----------------------------------------------------------------------------------------------
 * Encodings by name and number, and the length and width of their characters.
 * ---------------------------------------------------------------------------------------------- */

/** The length in bytes that the character at `s` claims, even if the string ends sooner. */
int PQmblen(const char *s, int encoding);

/** The length in bytes of the character at `s`, but no further than the end of the string. */
int PQmblenBounded(const char *s, int encoding);

/** The columns that the character at `s` takes on a terminal; -1 for a control character. */
int PQdsplen(const char *s, int encoding);

/** The number of the encoding that PGCLIENTENCODING names, or else that of SQL_ASCII. */
int PQenv2encoding(void);

/** The number of the encoding with this name or alias, or -1. Case and punctuation are ignored. */
int pg_char_to_encoding(const char *name);

/** The name of the encoding with this number, or "". */
const char *pg_encoding_to_char(int encoding);

/** 1 if a database can be stored in the encoding with this number, otherwise 0. */
int pg_valid_server_encoding_id(int encoding);

/* ----------------------------------------------------------------------------------------------
 * Facts about the library itself.
 * ---------------------------------------------------------------------------------------------- */

/** Feature test: pipeline mode. */
#define LIBPQ_HAS_PIPELINING 1

/** Feature test: PQsetTraceFlags(). */
#define LIBPQ_HAS_TRACE_FLAGS 1

/** Feature test: PQsslAttribute(NULL, "library"). */
#define LIBPQ_HAS_SSL_LIBRARY_DETECTION 1

/** Feature test: PQcancelCreate() and its family. */
#define LIBPQ_HAS_ASYNC_CANCEL 1

/** Feature test: PQchangePassword(). */
#define LIBPQ_HAS_CHANGE_PASSWORD 1

/** Feature test: PQsetChunkedRowsMode(). */
#define LIBPQ_HAS_CHUNK_MODE 1

/** Feature test: PQclosePrepared() and PQclosePortal(). */
#define LIBPQ_HAS_CLOSE_PREPARED 1

/** Feature test: PQsendPipelineSync(). */
#define LIBPQ_HAS_SEND_PIPELINE_SYNC 1

/** Feature test: PQsocketPoll(). */
#define LIBPQ_HAS_SOCKET_POLL 1

/** Feature test: PQfullProtocolVersion(). */
#define LIBPQ_HAS_FULL_PROTOCOL_VERSION 1

/** Feature test: the OAuth hooks. */
#define LIBPQ_HAS_PROMPT_OAUTH_DEVICE 1

/** Feature test: PQgetThreadLock(). */
#define LIBPQ_HAS_GET_THREAD_LOCK 1

/** Feature test: PQAUTHDATA_OAUTH_BEARER_TOKEN_V2. */
#define LIBPQ_HAS_OAUTH_BEARER_TOKEN_V2 1

/** The libpq release that this library matches: major * 10000 + minor. */
int PQlibVersion(void);

/** Always 1: different threads may use different connections at once. */
int PQisthreadsafe(void);

/**
 * Sets the lock that is held during GSSAPI authentication and while libcurl is initialised, for
 * an application that uses those libraries too. NULL restores the default, which is a mutex.
 * Returns the previous handler.
 */
pgthreadlock_t PQregisterThreadLock(pgthreadlock_t newhandler);

/** The current handler of that lock, which is never NULL. */
pgthreadlock_t PQgetThreadLock(void);

/** Frees memory that the library allocated for the caller. The same as free(). */
void PQfreemem(void *ptr);

/* ----------------------------------------------------------------------------------------------
 * Macros that older programs use.
 * ---------------------------------------------------------------------------------------------- */

/** The error text when the server wants a password. Prefer PQconnectionNeedsPassword(). */
#define PQnoPasswordSupplied "fe_sendauth: no password supplied\n"

/** PQsetdbLogin() with the default user and password. */
#define PQsetdb(host, port, options, tty, dbname) \
    PQsetdbLogin(host, port, options, tty, dbname, NULL, NULL)

/** The old name for freeing a PGnotify. */
#define PQfreeNotify(notification) PQfreemem(notification)

#ifdef __cplusplus
}
#endif

#endif /* LIBPQ_FE_H */
