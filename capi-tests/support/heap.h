/* Searching the heap for what should have been wiped. */

#ifndef HEAP_H
#define HEAP_H

#include "test.h"

/* Free blocks count too. The allocator overwrites the start of one, so look for a secret's end. */
static inline bool is_on_heap(const char *text)
{
    char line[512];
    void *from = NULL, *to = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");

    while (fgets(line, sizeof line, maps))
        if (strstr(line, "[heap]"))
            CHECK_INT(sscanf(line, "%p-%p", &from, &to), 2);
    CHECK(from != NULL);
    bool found = memmem(from, (char *) to - (char *) from, text, strlen(text));
    fclose(maps);
    return found;
}

#endif
