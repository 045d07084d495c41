/*
 * A server that answers from memory, so that the client is the bottleneck. It speaks just enough
 * of protocol 3.0 for the benchmark, to one connection at a time.
 *
 * A statement's leading comment, which a real server ignores, says what to answer:
 *   rows N COLUMNS WIDTH   N rows of COLUMNS text values, WIDTH bytes each
 *   out N A B              COPY OUT of N rows, alternately A and B bytes
 *   in                     COPY IN, which is discarded
 *   verify                 from now on, hash what arrives instead of counting it
 *   park                   leave this connection open and idle, and take the next
 * Without one, an extended query returns one row of two short values. The command tag after
 * COPY IN or a large Bind is a receipt: the count or the hash of the bytes received.
 */
#ifndef REPLAY_H
#define REPLAY_H

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* stream.c: the buffered connection. */
enum { LARGEST_OUTPUT = 80 << 20 };

void open_stream(int socket);
bool start_tls(SSL_CTX *context);
/* Leaves the socket open. */
void close_stream(void);

/* The next `count` bytes, or NULL at the end. Answers go out whenever input runs dry. */
const char *peek(size_t count);
/* Takes as many of the next `*count` bytes as have arrived, and stores how many that was. */
const char *take(size_t *count);

void put(const void *bytes, size_t count);
void flush(void);
/* Sends what was put since the last flush `times` times over. */
void repeat(long times);

/* answers.c: what a statement returns. */
typedef struct {
    enum { PLAIN, ROWS, COPY_OUT, COPY_IN, VERIFY, PARK } kind;
    int parameters;
    long count;
    int a, b;
} Script;

void make_pattern(void);
Script script_of(const char *sql);
void put_message(char type, const void *body, size_t length);
void put_completion(const char *tag);
void describe_parameters(const Script *script);
void describe_rows(const Script *script);
void put_row(int columns, int width);
void stream_rows(const Script *script);
void stream_copy_out(const Script *script);
void put_copy_response(char type);

/* session.c. True if the client asked to be parked. */
bool serve(SSL_CTX *context);

#endif
