/*
 * Measures how much stack a call uses, by painting the stack before it and looking afterwards.
 * Run with LD_BIND_NOW=1, or the dynamic loader's work counts too.
 */

#ifndef MEASURE_H
#define MEASURE_H

void paint_stack(void);
/* Prints the bytes used since paint_stack(), and the name of the function that `call` begins with. */
void report_stack(const char *call);

/* The arguments of the call must not call the library themselves. */
#define MEASURE(call) (paint_stack(), (void) (call), report_stack(#call))

/* The same, and evaluates to what the call returned. */
#define MEASURED(call) \
    ({ \
        paint_stack(); \
        __auto_type returned = (call); \
        report_stack(#call); \
        returned; \
    })

#endif
