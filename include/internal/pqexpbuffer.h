/*
 * The growing string of oxipq, which PostgreSQL's tools and psqlODBC import from libpq.
 *
 * pqexpbuffer.h is generated from src/capi and build/: change those, then run `make headers`.
 */

#ifndef PQEXPBUFFER_H
#define PQEXPBUFFER_H

#include <stdarg.h>
#include <stddef.h>

/* A C program may have a `bool` of its own, which <stdbool.h> would replace. */
#ifdef __cplusplus
#define OXIPQ_BOOL bool
#else
#define OXIPQ_BOOL _Bool
#endif

#ifdef __GNUC__
#define OXIPQ_PRINTF(format, first) __attribute__((__format__(__printf__, format, first)))
#else
#define OXIPQ_PRINTF(format, first)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/**
 * `data` is a malloc block of `maxlen` bytes that holds `len` bytes and a NUL. A buffer that ran
 * out of memory is "broken": its `maxlen` is 0, and it ignores appends until it is reset.
 */
typedef struct PQExpBufferData {
    char *data;
    size_t len;
    size_t maxlen;
} PQExpBufferData;

typedef PQExpBufferData *PQExpBuffer;

/** Whether a PQExpBufferData has run out of memory. */
#define PQExpBufferDataBroken(buffer) ((buffer).maxlen == 0)

/** Whether a PQExpBuffer is NULL or has run out of memory. */
#define PQExpBufferBroken(buffer) ((buffer) == NULL || (buffer)->maxlen == 0)

/** The `maxlen` of a new buffer. */
#define INITIAL_EXPBUFFER_SIZE 256

/** Allocates an empty buffer. Returns NULL without memory. */
PQExpBufferData *createPQExpBuffer(void);

/** Makes an empty buffer of a struct that the caller allocated. */
void initPQExpBuffer(PQExpBufferData *buffer);

/** Frees a buffer from createPQExpBuffer(). */
void destroyPQExpBuffer(PQExpBufferData *buffer);

/** Frees the contents but not the struct, which is left broken. */
void termPQExpBuffer(PQExpBufferData *buffer);

/** Empties the buffer, and makes it usable again if it is broken. */
void resetPQExpBuffer(PQExpBufferData *buffer);

/** Makes room for `needed` more bytes. Returns 1, or 0 with the buffer broken. */
int enlargePQExpBuffer(PQExpBufferData *buffer, size_t needed);

/** Appends a string. */
void appendPQExpBufferStr(PQExpBufferData *buffer, const char *data);

/** Appends one byte. */
void appendPQExpBufferChar(PQExpBufferData *buffer, char byte);

/** Appends `length` bytes, which may include NULs. */
void appendBinaryPQExpBuffer(PQExpBufferData *buffer, const char *data, size_t length);

/** Replaces the contents with formatted text. */
void printfPQExpBuffer(PQExpBufferData *buffer, const char *format, ...) OXIPQ_PRINTF(2, 3);

/** Appends formatted text. */
void appendPQExpBuffer(PQExpBufferData *buffer, const char *format, ...) OXIPQ_PRINTF(2, 3);

/** Appends formatted text. False would ask for another call, which is never needed. */
OXIPQ_BOOL appendPQExpBufferVA(PQExpBufferData *buffer, const char *format, va_list arguments)
    OXIPQ_PRINTF(2, 0);

#ifdef __cplusplus
}
#endif

#undef OXIPQ_BOOL
#undef OXIPQ_PRINTF

#endif /* PQEXPBUFFER_H */
