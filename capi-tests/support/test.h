/* What the C tests share. README.md in the directory above is the introduction. */

#ifndef TEST_H
#define TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Checks. One that fails says where and why on stderr, and exits with status 1. */

#define HERE __FILE__, __LINE__
#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void) 0 : FAIL("%s is false", #condition))
#define CHECK_INT(actual, expected) check_int(HERE, #actual, (actual), (expected))
/* Either string may be NULL. */
#define CHECK_STR(actual, expected) check_str(HERE, #actual, (actual), (expected))
#define CHECK_CONTAINS(actual, part) check_contains(HERE, #actual, (actual), (part))
/* Evaluates to the result, which must exist and have this status. */
#define CHECK_STATUS(result, status) check_status(HERE, (result), (status))
/* Runs SQL that must succeed, and drops its result. */
#define EXEC(conn, sql) exec_at(HERE, (conn), (sql))

__attribute__((noreturn, format(printf, 3, 4)))
void fail_at(const char *file, int line, const char *format, ...);
void check_int(const char *file, int line, const char *what, long long actual, long long expected);
void check_str(const char *file, int line, const char *what, const char *actual,
               const char *expected);
void check_contains(const char *file, int line, const char *what, const char *actual,
                    const char *part);
PGresult *check_status(const char *file, int line, PGresult *result, ExecStatusType status);
void exec_at(const char *file, int line, PGconn *conn, const char *sql);

/* Scenarios: the first command-line argument names the function to run. */

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

#define SCENARIO(function) {#function, function}
#define SCENARIOS(...) \
    int main(int argc, char **argv) \
    { \
        static const Scenario table[] = {__VA_ARGS__}; \
        return run_scenario(argc, argv, table, LENGTH(table)); \
    }

int run_scenario(int argc, char **argv, const Scenario *table, size_t count);
/* The arguments after the scenario's name, counted from 0. A missing one fails the test. */
const char *argument(int index);
long number_argument(int index);
int argument_count(void);

/* Connections. */

/* The value of TEST_CONNINFO. */
const char *test_conninfo(void);
/* Connects to it or fails the test. Notices go to stdout, in order with all else printed. */
PGconn *connect_to_server(void);
/* The same, with more keyword options, which win. */
PGconn *connect_with(const char *options);
/* Traces to stdout, without what varies from run to run. */
void start_trace(PGconn *conn);
/* Waits for POLLIN or POLLOUT on the connection's socket, and returns the events that came. */
int wait_for_socket(PGconn *conn, int events);
/* Returns once the observer sees this wait event in the connection's backend. */
void wait_for_backend(PGconn *conn, const char *event, PGconn *observer);

/* Printing, in a form that shows every byte and can be compared between runs. */

/* Quoted, with C escapes for all but printable ASCII, or NULL. No newline follows. */
void print_quoted(const void *bytes, size_t length);
/* One line: `label: "text"`. */
void print_bytes(const char *label, const void *bytes, size_t length);
void print_string(const char *label, const char *text);
/* Status, tag, error, columns and rows, or NULL. Table OIDs vary, and are left out. */
void print_result(const PGresult *result);
void print_and_clear(PGresult *result);

/* Print an expression with its value. */
#define SHOW_INT(expression) printf("%s: %lld\n", #expression, (long long) (expression))
#define SHOW_STR(expression) print_string(#expression, (expression))

/* Random numbers that are the same on every machine. */

void seed_random(uint64_t seed);
uint64_t random_bits(void);
/* From 0 to bound - 1. */
size_t random_below(size_t bound);
#define RANDOM_PICK(array) ((array)[random_below(LENGTH(array))])

#ifdef __cplusplus
}
#endif

#endif
