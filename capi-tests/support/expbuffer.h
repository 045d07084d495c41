/* PQExpBuffer, which libpq exports without a public header. */

#ifndef EXPBUFFER_H
#define EXPBUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data;
    size_t len;
    size_t capacity;
} Buffer;

Buffer *createPQExpBuffer(void);
void initPQExpBuffer(Buffer *);
void destroyPQExpBuffer(Buffer *);
void termPQExpBuffer(Buffer *);
void resetPQExpBuffer(Buffer *);
int enlargePQExpBuffer(Buffer *, size_t);
void printfPQExpBuffer(Buffer *, const char *, ...);
void appendPQExpBuffer(Buffer *, const char *, ...);
bool appendPQExpBufferVA(Buffer *, const char *, va_list);
void appendPQExpBufferStr(Buffer *, const char *);
void appendPQExpBufferChar(Buffer *, char);
void appendBinaryPQExpBuffer(Buffer *, const char *, size_t);

#endif
