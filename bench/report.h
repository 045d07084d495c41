/*
 * How a measured program reports, in one line: elapsed seconds, CPU seconds, growth of the peak
 * and of the final resident memory in kB, a checksum of its work, and the path of its libpq.
 */
#ifndef REPORT_H
#define REPORT_H

void start_measuring(void);

/* `library_function` is any function of the libpq in use. */
void report(unsigned long checksum, const void *library_function);

#endif
