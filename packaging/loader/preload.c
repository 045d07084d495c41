/*
 * What goes into LD_PRELOAD beside the library, for a process that cannot be audited. A libpq that
 * is opened by its path would be mapped beside ours and used, so this opens ours in its place.
 */

#include <dlfcn.h>

#include "libpq_name.h"

/*
 * The last call must compile to a jump. The real dlopen takes the run path and $ORIGIN from the
 * library that its return address lies in.
 */
void *dlopen(const char *path, int flags)
{
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");

    return next(path && is_libpq(path) ? "libpq.so.5" : path, flags);
}
