/* Takes the place of malloc() and its kin, to count blocks and to refuse them. For one thread. */

#ifndef HEAP_H
#define HEAP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    /* How many requests to grant first. */
    long after;
    /* Whether to refuse all later ones too. */
    bool is_lasting;
    /* Smaller requests are granted, and not counted. */
    size_t smallest;
} Shortage;

void begin_shortage(Shortage shortage);
/* Says whether anything was refused. */
bool end_shortage(void);
bool was_refused(void);
long live_blocks(void);

#endif
