/*
 * Whether derived SCRAM keys outlast their connection. The argument is the salted password in
 * hexadecimal, which the test looks for among the library's global variables.
 */

#include "support/test.h"

#include <link.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { KEY_LENGTH = 32 };

/* Setting OpenSSL up costs more than a whole login, and one without TLS has no need of it. */
int OPENSSL_init_ssl(uint64_t options, const void *settings)
{
    FAIL("OpenSSL was initialised with %llx and %p", (unsigned long long) options, settings);
}

static time_t seconds_skipped;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int returned = (int) syscall(SYS_clock_gettime, clock, now);

    now->tv_sec += seconds_skipped;
    return returned;
}

static int search_library(struct dl_phdr_info *object, size_t size, void *key)
{
    (void) size;
    for (int i = 0; strstr(object->dlpi_name, "libpq") && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        void *start = (void *) (object->dlpi_addr + segment->p_vaddr);

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            memmem(start, segment->p_memsz, key, KEY_LENGTH))
            return 1;
    }
    return 0;
}

static bool is_kept(void)
{
    unsigned char key[KEY_LENGTH];

    for (int i = 0; i < KEY_LENGTH; i++)
        CHECK_INT(sscanf(argument(0) + 2 * i, "%2hhx", &key[i]), 1);
    return dl_iterate_phdr(search_library, key);
}

static void check_whether_kept(bool expected)
{
    CHECK(!is_kept());
    PQfinish(connect_to_server());
    CHECK_INT(is_kept(), expected);
}

static void kept(void)
{
    check_whether_kept(true);
}

static void not_kept(void)
{
    check_whether_kept(false);
}

/* Lets time pass, and then makes a connection that has no use for the key. */
static void skip_minutes(int minutes)
{
    const char *keywords[] = {"dbname", "user", NULL};
    const char *values[] = {test_conninfo(), "by_trust", NULL};

    seconds_skipped += 60 * minutes;
    PQfinish(PQconnectdbParams(keywords, values, 1));
}

static void expires(void)
{
    check_whether_kept(true);
    skip_minutes(4);
    CHECK(is_kept());
    PQfinish(connect_to_server());
    skip_minutes(4);
    CHECK(is_kept());
    skip_minutes(2);
    CHECK(!is_kept());
}

SCENARIOS(SCENARIO(kept), SCENARIO(not_kept), SCENARIO(expires))
