/* One trip through every call that can wait, checking each answer. */

#ifndef TOUR_H
#define TOUR_H

#include "support/test.h"

/* What a tour holds, so that one that was cut short can be cleaned up. */
typedef struct {
    PGconn *conn;
    PGcancel *old_cancel;
    PGcancelConn *cancel;
} Tour;

/* The server keeps the client waiting for this long at each stop. */
void take_tour(Tour *tour, double seconds);
void end_tour(Tour *tour);

void check_answers(PGconn *conn, int number);
int open_descriptors(void);

#endif
