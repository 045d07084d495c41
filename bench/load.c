/* Measures loading libpq.so.5 and the libraries that it needs. */

#include "report.h"

#include <dlfcn.h>
#include <err.h>

int main(void)
{
    start_measuring();
    void *library = dlopen("libpq.so.5", RTLD_LAZY);
    if (!library)
        errx(1, "%s", dlerror());

    int (*is_thread_safe)(void) = dlsym(library, "PQisthreadsafe");
    report(is_thread_safe(), is_thread_safe);
    return 0;
}
