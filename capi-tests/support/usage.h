/* What this process uses: memory, in bytes, and descriptors. */

#ifndef USAGE_H
#define USAGE_H

#define MEGABYTE (1024L * 1024)

typedef struct {
    /* Handed out by malloc, touched or not. */
    long heap;
    /* Touched, from malloc or not. Code and other files are left out. */
    long resident;
} Usage;

Usage current_usage(void);
/* Prints the growth of both figures. */
void print_growth(Usage before);
/* The most that has been resident so far, files included. */
long peak_resident(void);
/* All that is mapped, touched or not. */
long address_space(void);
/* The open descriptors plus a constant, so only differences mean anything. It calls malloc. */
int count_descriptors(void);

#endif
