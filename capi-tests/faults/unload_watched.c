/* Unloads the library while the reply timeout's thread is still running. */

#include "support/test.h"

#include <dlfcn.h>
#include <unistd.h>

#define CALL(function) ((__typeof__(function) *) dlsym(library, #function))

int main(void)
{
    void *library = dlopen("libpq.so.5", RTLD_NOW);
    CHECK(library);

    PGconn *conn = CALL(PQconnectdb)(getenv("TEST_CONNINFO"));
    CHECK_STR(CALL(PQerrorMessage)(conn), "");
    CALL(PQfinish)(conn);
    CHECK_INT(dlclose(library), 0);
    /* The thread wakes meanwhile. */
    usleep(200 * 1000);
    puts(dlopen("libpq.so.5", RTLD_NOW | RTLD_NOLOAD) ? "stays" : "unloaded");
    return 0;
}
