/*
 * Refuses each allocation that libpq itself makes during a connect: that one alone, and then all
 * from there on. The libraries that it calls, such as libcurl and libldap, are never refused.
 * Each connect ends as expected or in an error about memory, and leaks nothing.
 *
 * The argument is a part of the expected error, or "" if the connect should succeed.
 */

#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static uintptr_t code_start, code_size;
/* How many requests to grant before the first refusal. Negative means no shortage. */
static long grants_left = -1;
static bool is_lasting, has_refused;
/* The blocks that libpq holds. */
static void *blocks[1000];
static size_t block_count;

static int find_libpq(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void) size, (void) unused;
    for (int i = 0; strstr(object->dlpi_name, "/libpq.so") && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_flags & PF_X) {
            code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            code_size = object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

#define CALLER_IS_LIBPQ ((uintptr_t) __builtin_return_address(0) - code_start < code_size)

static bool refuses(void)
{
    if (grants_left < 0 || grants_left-- > 0)
        return false;
    grants_left = is_lasting ? 0 : -1;
    errno = ENOMEM;
    return has_refused = true;
}

static void *remember(void *block)
{
    CHECK(block_count < LENGTH(blocks));
    return blocks[block_count++] = block;
}

static void forget(void *block)
{
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i] == block)
            blocks[i] = blocks[--block_count];
}

void *malloc(size_t size)
{
    if (!CALLER_IS_LIBPQ)
        return __libc_malloc(size);
    return refuses() ? NULL : remember(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    if (!CALLER_IS_LIBPQ)
        return __libc_calloc(count, size);
    return refuses() ? NULL : remember(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    if (!CALLER_IS_LIBPQ)
        return __libc_realloc(block, size);
    /* glibc shrinks a block in place, so that cannot fail. */
    if (size > malloc_usable_size(block) && refuses())
        return NULL;
    forget(block);
    return remember(__libc_realloc(block, size));
}

void free(void *block)
{
    forget(block);
    __libc_free(block);
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) != -1;
    return count;
}

/* Says whether an allocation was refused. */
static bool connect_with_shortage(long grants, const char *expected)
{
    has_refused = false;
    grants_left = grants;
    PGconn *conn = PQconnectdb(test_conninfo());
    grants_left = -1;

    const char *message = PQerrorMessage(conn);
    if (PQstatus(conn) == CONNECTION_OK)
        CHECK_STR(expected, "");
    else if (!(*expected && strstr(message, expected)) &&
             !(has_refused && (!conn || strcasestr(message, "memory"))))
        FAIL("after %ld allocations: %s", grants, message);
    PQfinish(conn);
    return has_refused;
}

static void sweep(const char *expected)
{
    /* The first connect loads libraries and fills caches. */
    connect_with_shortage(-1, expected);
    size_t kept_blocks = block_count;
    int descriptors = count_descriptors();
    long grants = 0;

    while (connect_with_shortage(grants, expected)) {
        if (block_count > kept_blocks || count_descriptors() > descriptors)
            FAIL("refusing allocation %ld leaks", grants);
        grants++;
    }
    CHECK(grants > 10);
}

int main(int argc, char **argv)
{
    CHECK_INT(argc, 2);
    dl_iterate_phdr(find_libpq, NULL);
    sweep(argv[1]);
    is_lasting = true;
    sweep(argv[1]);
    return 0;
}
