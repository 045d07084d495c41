/* On musl, this comes before each source. It declares what the programs use of glibc alone. */

#ifndef GLIBC_H
#define GLIBC_H

#include <stddef.h>

struct mallinfo2 {
    size_t hblks, hblkhd, uordblks;
};

/* musl keeps no such figures, so a call fails the test. */
struct mallinfo2 mallinfo2(void);

#endif
