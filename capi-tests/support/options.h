/* What the tests of connection options share. */

#ifndef OPTIONS_H
#define OPTIONS_H

#include "test.h"

/* The value of an option, which must be in the array. */
const char *option_value(const PQconninfoOption *options, const char *keyword);
/* Such an option is compared with libpq 19, in integration/libpq19.c, and not with 18. */
bool is_new_in_19(const PQconninfoOption *option);
/* One line, `keyword: "value"`, for each option whose value is not its built-in default. */
void print_options(const PQconninfoOption *options);

/* Appends up to `most` pieces, picked at random, to the string in the array `text`. */
#define APPEND_RANDOM(text, pieces, most) \
    append_random((text), sizeof(text), (pieces), LENGTH(pieces), (most))
void append_random(char *text, size_t size, const char *const *pieces, size_t count, size_t most);

#endif
