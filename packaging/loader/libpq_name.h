/* Which file names stand for a libpq. oxipq-run has the same patterns. */

#ifndef LIBPQ_NAME_H
#define LIBPQ_NAME_H

#include "system.h"

static inline bool is_libpq(const char *path)
{
    const char *name = path;

    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    /* Python's wheels rename the copy that they bundle, and so do Red Hat's server packages. */
    return matches("libpq.so", name) || matches("libpq.so.5*", name)
        || matches("libpq-*.so.5*", name) || matches("libpq.so.*-5*", name);
}

#endif
