/*
 * What oxipq-run puts in LD_AUDIT: see rtld-audit(7). Whenever the dynamic loader is asked for a
 * libpq, by any name or path, this sends it to the file that OXIPQ_RUN_LIBRARY names.
 *
 * LD_PRELOAD reaches less, and puts the library into every process. It is the fallback for those
 * that cannot be audited: see preload.c.
 *
 * Auditing has a price. glibc lays out static thread-local storage (TLS) before it has seen the
 * program's libraries, so they must fit in the small reserve that is meant for dlopen. Those of
 * jemalloc and the sanitizers do not. A large reserve for all would come out of every thread's
 * stack, so each process that needs more is restarted with just that much.
 */

#include <limits.h>
#include <link.h>

#include "libpq_name.h"
#include "restart.h"
#include "system.h"
#include "tls.h"

/* musl has no auditing interface. The module is built all the same, and is never loaded. */
#ifndef __GLIBC__
typedef long Lmid_t;
enum { LA_ACT_CONSISTENT = 0, LA_SER_ORIG = 1, LM_ID_BASE = 0 };
#endif

#define EXPORT __attribute__((visibility("default")))

/* glibc adds this much static TLS for each auditor's own libraries, and we have none. */
#define AUDITOR_STATIC_TLS 288

/* The version of the auditing interface in glibc 2.35, and in backports of its repairs. */
#define SAFE_INTERFACE 2

/* A copy, because programs that set their own title overwrite the environment. */
static char ours[PATH_MAX];

/* From when the executable is mapped until its libraries are. None of their code has run. */
static bool starting;
static size_t static_tls_needed, static_tls_added;

static bool ours_is_loaded_beside(const struct link_map *object)
{
    while (object->l_prev)
        object = object->l_prev;
    while (object && !equal(ours, object->l_name))
        object = object->l_next;
    return object;
}

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void init(int argc, char **argv, char **environment)
{
    const char *path = variable(environment, "OXIPQ_RUN_LIBRARY=");

    (void) argc;
    for (size_t i = 0; path && path[i] && i < sizeof ours - 1; i++)
        ours[i] = path[i];
    static_tls_added = restart_init(argv, environment);
}

/*
 * Returning 0 declines to take part. oxipq-run has checked the system's glibc, but a program may
 * bring an older loader of its own.
 */
EXPORT unsigned la_version(unsigned offered)
{
    if (!ours[0])
        return 0;
    if (offered < SAFE_INTERFACE) {
        restart_with_preload(ours);
        refuse("oxipq-run: this program has a glibc from before 2.35, "
               "and cannot be restarted with LD_PRELOAD\n");
    }
    return offered;
}

/* The cookie is the link map of the object that asks. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage)
{
    /*
     * The loader aborts unless a loaded library has each name that symbol versions are asked of.
     * Ours gains a second name only if it is given once the search for that name has begun.
     */
    bool is_early = stage == LA_SER_ORIG && !matches("*/*", name)
        && ours_is_loaded_beside((const struct link_map *) *cookie);

    return is_libpq(name) && !is_early ? ours : (char *) name;
}

/* The next call after the last library's comes too late, so each library is judged as it comes. */
EXPORT unsigned la_objopen(struct link_map *object, Lmid_t namespace, uintptr_t *cookie)
{
    (void) cookie;
    if (namespace == LM_ID_BASE && !object->l_prev) {
        starting = true;
        /* Not in init: a second copy of this module would miss it, and restart for ever. */
        restart_hide_tunable();
    } else if (starting) {
        struct tls_needs needs = tls_needs_of(object);

        if (needs.excludes_auditing)
            restart_with_preload(ours);
        static_tls_needed += needs.static_bytes;
        if (static_tls_needed > static_tls_added + AUDITOR_STATIC_TLS)
            restart_with_static_tls(static_tls_needed);
    }
    return 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void) cookie;
    if (activity == LA_ACT_CONSISTENT)
        starting = false;
}
