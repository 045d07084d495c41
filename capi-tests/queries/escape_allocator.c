/* Escaping leaves the application's allocator as it was. */

#include "support/test.h"

#include <malloc.h>

static char text[3 << 20];

static void escape_every_way(size_t length)
{
    PGconn *conn = connect_to_server();
    size_t size;

    memset(text, 'x', length);
    /* Nothing is freed, since freeing a large block would itself move glibc's thresholds. */
    CHECK(PQescapeLiteral(conn, text, length) && PQescapeIdentifier(conn, text, length));
    CHECK(PQescapeBytea((unsigned char *) text, length, &size));
    CHECK(PQunescapeBytea(PQescapeByteaConn(conn, (unsigned char *) text, length, &size), &size));
}

/* glibc maps a block of this size on its own, unless its threshold has been raised. */
static void thresholds(void)
{
    escape_every_way(100000);
    size_t mapped = mallinfo2().hblks;
    void *volatile block = malloc(500000);

    CHECK_INT(mallinfo2().hblks, mapped + 1);
    free(block);
}

static void huge_page_advice(void)
{
    char line[512];

    escape_every_way(sizeof text - 1);
    FILE *mappings = fopen("/proc/self/smaps", "r");
    int count = 0;
    while (fgets(line, sizeof line, mappings)) {
        if (strncmp(line, "VmFlags:", 8) == 0) {
            CHECK(!strstr(line, " hg"));
            count++;
        }
    }
    CHECK(count > 0);
    fclose(mappings);
}

SCENARIOS(SCENARIO(thresholds), SCENARIO(huge_page_advice))
