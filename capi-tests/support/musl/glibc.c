/* glibc's names for its own allocator, which the programs that replace malloc call. */

#include "glibc.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) \
    static __typeof__(name) *real; \
    if (!real) \
    real = dlsym(RTLD_NEXT, #name)

void *__libc_malloc(size_t size)
{
    REAL(malloc);
    return real(size);
}

/* musl's calloc would call the program's malloc. */
void *__libc_calloc(size_t count, size_t size)
{
    void *block = size && count > SIZE_MAX / size ? NULL : __libc_malloc(count * size);

    return block ? memset(block, 0, count * size) : NULL;
}

void *__libc_realloc(void *block, size_t size)
{
    REAL(realloc);
    return real(block, size);
}

/* musl refuses larger alignments once malloc is replaced. */
void *__libc_memalign(size_t alignment, size_t size)
{
    return alignment <= _Alignof(max_align_t) ? __libc_malloc(size) : NULL;
}

void __libc_free(void *block)
{
    REAL(free);
    real(block);
}

struct mallinfo2 mallinfo2(void)
{
    fputs("mallinfo2 needs glibc\n", stderr);
    abort();
}
