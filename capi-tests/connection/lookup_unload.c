/* dlclose() must not take the code from under a helper thread. Link with intercept/resolver.c. */

#include "support/test.h"

#include <dlfcn.h>

#define FIND(library, function) ((__typeof__(function) *) dlsym(library, #function))

static bool is_loaded(void)
{
    return dlopen("libpq.so.5", RTLD_NOW | RTLD_NOLOAD) != NULL;
}

int main(void)
{
    CHECK(!is_loaded());
    void *library = dlopen("libpq.so.5", RTLD_NOW);
    CHECK(library);
    PGconn *conn = FIND(library, PQconnectStart)(getenv("TEST_CONNINFO"));
    CHECK_INT(FIND(library, PQstatus)(conn), CONNECTION_STARTED);
    CHECK_INT(FIND(library, PQconnectPoll)(conn), PGRES_POLLING_READING);
    FIND(library, PQfinish)(conn);
    CHECK_INT(dlclose(library), 0);
    CHECK(is_loaded());
    return 0;
}
