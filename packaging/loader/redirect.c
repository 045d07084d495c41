/*
 * What oxipq-run puts in LD_AUDIT: see rtld-audit(7). Whenever the dynamic loader is asked for a
 * libpq, by any name or path, this sends it to the file that OXIPQ_RUN_LIBRARY names.
 *
 * LD_PRELOAD cannot do that. It lets a libpq that is opened by its path be mapped beside ours, and
 * then routes that library's calls to itself into ours, which crashes.
 *
 * Nothing here uses libc. An auditor would get a second copy of it, which breaks valgrind.
 */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <limits.h>
#include <link.h>
#include <stdbool.h>

#define SETTING "OXIPQ_RUN_LIBRARY="

/* A copy, because programs that set their own title overwrite the environment. */
static char ours[PATH_MAX];

/* A star in the pattern stands for any text. */
static bool matches(const char *pattern, const char *text)
{
    if (*pattern == '*')
        return matches(pattern + 1, text) || (*text && matches(pattern, text + 1));
    return *pattern == *text && (!*text || matches(pattern + 1, text + 1));
}

static bool is_libpq(const char *path)
{
    const char *name = path;

    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    /* The last is how Python's wheels rename the copy that they bundle. */
    return matches("libpq.so", name) || matches("libpq.so.5*", name)
        || matches("libpq-*.so.5*", name);
}

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void read_setting(int argc, char **argv, char **environment)
{
    (void) argc;
    (void) argv;
    while (*environment && !matches(SETTING "*", *environment))
        environment++;
    if (!*environment)
        return;

    const char *path = *environment + sizeof SETTING - 1;

    for (size_t i = 0; path[i] && i < sizeof ours - 1; i++)
        ours[i] = path[i];
}

/* Returning 0 declines to take part. */
unsigned la_version(unsigned offered)
{
    return ours[0] ? offered : 0;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage)
{
    (void) cookie;
    return stage == LA_SER_ORIG && is_libpq(name) ? ours : (char *) name;
}
