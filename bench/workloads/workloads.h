/*
 * Workloads on the public libpq API; the dynamic loader decides whose. Each takes its numbers
 * from `arg`. Queries start with a comment for the replay server.
 */
#ifndef WORKLOADS_H
#define WORKLOADS_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

extern const char *conninfo;
extern PGconn *conn;
extern long arg[4];

/* Equal for any correct library. It samples the data, or covers every byte when `verifying`. */
extern unsigned long checksum;
extern bool verifying;

#define CHECK(holds) ((holds) ? (void) 0 : fail(#holds, __FILE__, __LINE__))
_Noreturn void fail(const char *what, const char *file, int line);

/* `bytes` must be followed by a NUL. */
static inline void note(const char *bytes, size_t length)
{
    checksum += length + (unsigned char) bytes[0] + bytes[length];
    for (size_t i = 0; verifying && i < length; i++)
        checksum = checksum * 31 + (unsigned char) bytes[i];
}

/* Reads every value the way a driver does. */
void read_values(const PGresult *result);
/* Checks the status, reads every value, and frees the result. */
void consume(PGresult *result, ExecStatusType expected);
void run_command(const char *sql);
char *text_of(size_t size);
const char *rows_query(long rows, long columns, long width);
void connect_anew(void);

/* queries.c */
void round_trip(void), pipeline(void), pipeline_flushing(void), kept_results(void);
void web_single(void), web_twenty(void), web_scan(void), web_updates(void);
/* bulk.c */
void rows(void), single_row(void), copy_out(void), copy_in(void), big_parameter(void);
void rows_on_pinned_heap(void), rows_with_timer_slack(void);
/* connections.c */
void reconnect(void), idle_connections(void);
/* reports.c */
void notices(void), error_fields(void);
/* text.c */
void escape(void), escape_literal(void), escape_identifier(void), escape_string(void);
void escape_bytea(void), unescape_bytea(void), character_lengths(void), character_widths(void);
void buffer_printf(void), column_numbers(void);

#endif
