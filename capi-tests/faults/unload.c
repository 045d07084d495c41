/* Loads the library, uses it and unloads it, over and over. Link with intercept/heap.c. */

#include "support/intercept/heap.h"
#include "support/test.h"

#include <dlfcn.h>
#include <pthread.h>

#define CALL(function) ((__typeof__(function) *) dlsym(library, #function))

static void *library;

/* The thread ends after the library has gone, so that it must not leave a destructor behind. */
static void *use_once(void *unused)
{
    CHECK((library = dlopen("libpq.so.5", RTLD_NOW)));

    PGconn *conn = CALL(PQconnectdb)(getenv("TEST_CONNINFO"));
    CHECK_STR(CALL(PQerrorMessage)(conn), "");
    PGresult *result = CALL(PQexec)(conn, "SELECT 42");
    CHECK_STR(CALL(PQgetvalue)(result, 0, 0), "42");
    CHECK_STR(CALL(PQoidStatus)(result), "");
    CALL(PQclear)(result);
    CALL(PQfinish)(conn);
    CHECK_INT(dlclose(library), 0);
    return unused;
}

static long blocks_after(int rounds)
{
    pthread_t thread;

    while (rounds-- > 0)
        CHECK(pthread_create(&thread, NULL, use_once, NULL) == 0 && pthread_join(thread, NULL) == 0);
    return live_blocks();
}

int main(void)
{
    long settled = blocks_after(5);

    CHECK_INT(blocks_after(30), settled);
    puts(dlopen("libpq.so.5", RTLD_NOW | RTLD_NOLOAD) ? "stays" : "unloaded");
    return 0;
}
