/* What a library's thread-local storage (TLS) asks of the dynamic loader. */

#ifndef TLS_H
#define TLS_H

#include <link.h>
#include <stdbool.h>

struct tls_needs {
    /* The most static TLS that the library can take, with padding. */
    size_t static_bytes;
    /* No reserve of static TLS would let the library work in an audited process. */
    bool excludes_auditing;
};

/* Call this once for each library that is loaded at start-up, in the loader's order. */
struct tls_needs tls_needs_of(const struct link_map *library);

#endif
