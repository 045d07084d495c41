#include "heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static Shortage shortage;
static bool is_short, has_refused;
static long blocks;

void begin_shortage(Shortage new_shortage)
{
    shortage = new_shortage;
    has_refused = false;
    is_short = true;
}

bool end_shortage(void)
{
    is_short = false;
    return has_refused;
}

bool was_refused(void)
{
    return has_refused;
}

long live_blocks(void)
{
    return blocks;
}

static bool refuses(size_t size)
{
    if (!is_short || size < shortage.smallest || shortage.after-- > 0)
        return false;
    is_short = shortage.is_lasting;
    has_refused = true;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

void *malloc(size_t size)
{
    return refuses(size) ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return refuses(count * size) ? NULL : counted(__libc_calloc(count, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = refuses(size) ? NULL : counted(__libc_memalign(alignment, size));
    return *block ? 0 : ENOMEM;
}

/* glibc shrinks a block in place, so that cannot fail. */
void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    blocks -= size == 0;
    return size > malloc_usable_size(block) && refuses(size) ? NULL : __libc_realloc(block, size);
}

void free(void *block)
{
    blocks -= block != NULL;
    __libc_free(block);
}
