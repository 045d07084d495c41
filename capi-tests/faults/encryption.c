/*
 * Refuses each allocation of an encrypted connection in turn: that one alone, and then all from
 * there on. The connection ends as it would have, or with an error, and leaks nothing.
 *
 * The argument is a part of the outcome with enough memory: "encrypted", or an error message.
 * This has its own malloc(), because heap.c's cannot tell the library's requests from OpenSSL's
 * and Kerberos's, which are thousands and not ours to survive.
 */

#include "support/test.h"

#include <errno.h>
#include <link.h>

#include <openssl/crypto.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static uintptr_t library_start, library_end;
static bool is_short, is_lasting, has_refused;
static long granted_first, blocks;

static int find_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void) size, (void) unused;
    if (!strstr(object->dlpi_name, "/libpq.so"))
        return 0;
    library_start = object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD)
            library_end = library_start + segment->p_vaddr + segment->p_memsz;
    }
    return 1;
}

static bool refuses(void)
{
    if (!is_short || granted_first-- > 0)
        return false;
    is_short = is_lasting;
    has_refused = true;
    errno = ENOMEM;
    return true;
}

static bool refuses_caller(void *address)
{
    return (uintptr_t) address >= library_start && (uintptr_t) address < library_end && refuses();
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

void *malloc(size_t size)
{
    return refuses_caller(__builtin_return_address(0)) ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return refuses_caller(__builtin_return_address(0)) ? NULL : counted(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    if (refuses_caller(__builtin_return_address(0)))
        return NULL;
    blocks += (block == NULL) - (block != NULL && size == 0);
    return __libc_realloc(block, size);
}

void free(void *block)
{
    blocks -= block != NULL;
    __libc_free(block);
}

/* Connects, prepares to cancel and runs a query. Says whether the outcome is the expected one. */
static bool connect_and_query(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    const char *outcome = PQerrorMessage(conn);

    if (PQstatus(conn) == CONNECTION_OK) {
        bool is_protected = PQsslInUse(conn) || PQconnectionUsedGSSAPI(conn);

        CHECK(is_protected);
        PQcancelFinish(PQcancelCreate(conn));
        PGresult *result = PQexec(conn, "SELECT");
        outcome = PQresultStatus(result) == PGRES_TUPLES_OK ? "encrypted" : PQerrorMessage(conn);
        PQclear(result);
    }
    bool is_expected = strstr(outcome, argument(0));

    if (!is_expected && !(has_refused && *outcome))
        FAIL("the outcome is \"%s\"", outcome);
    PQfinish(conn);
    return is_expected;
}

/* Says whether anything was refused. Caches keep some blocks, so a leak is what grows each time. */
static bool attempt(long granted)
{
    for (int tries = 0; tries < 3; tries++) {
        long before = blocks;

        granted_first = granted;
        has_refused = false;
        is_short = true;
        connect_and_query();
        is_short = false;
        if (blocks <= before)
            return has_refused;
    }
    FAIL("refusing allocation %ld leaks", granted);
}

static void sweep(long limit)
{
    CHECK(dl_iterate_phdr(find_library, NULL));
    CHECK(connect_and_query());
    for (int lasting = 0; lasting < 2; lasting++) {
        long granted = 0;

        is_lasting = lasting;
        while (granted < limit && attempt(granted))
            granted++;
        printf("%ld allocations\n", granted);
        CHECK(granted > 10);
    }
    has_refused = false;
    CHECK(connect_and_query());
}

static void starve_the_library(void)
{
    sweep(INT32_MAX);
}

static void *openssl_malloc(size_t size, const char *file, int line)
{
    (void) file, (void) line;
    return refuses() ? NULL : malloc(size);
}

/* The library must report OpenSSL's failures with no memory of its own. */
static void starve_openssl_too(void)
{
    CHECK(CRYPTO_set_mem_functions(openssl_malloc, NULL, NULL));
    sweep(number_argument(1));
}

/* OpenSSL passes over some failures, and leaves a damaged certificate that a cache would keep. */
static void recover_from_a_shortage(void)
{
    CHECK(CRYPTO_set_mem_functions(openssl_malloc, NULL, NULL));
    CHECK(connect_and_query());
    for (long granted = 0; granted < number_argument(1); granted += 5) {
        /* A changed file is parsed again. */
        FILE *roots = fopen("root.crt", "a");

        CHECK(roots && fputc('\n', roots) != EOF && fclose(roots) == 0);
        granted_first = granted;
        has_refused = false;
        is_short = true;
        connect_and_query();
        is_short = false;
        CHECK(has_refused);
        /* The damage may show only in the next handshake, but never after that. */
        bool has_recovered = connect_and_query();
        has_refused = false;
        CHECK(has_recovered || connect_and_query());
    }
}

SCENARIOS(SCENARIO(starve_the_library), SCENARIO(starve_openssl_too),
          SCENARIO(recover_from_a_shortage))
