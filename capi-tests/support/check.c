#include "test.h"

#include <stdarg.h>

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

static const char *or_null(const char *text)
{
    return text ? text : "(NULL)";
}

void check_int(const char *file, int line, const char *what, long long actual, long long expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %lld, not %lld", what, actual, expected);
}

void check_str(const char *file, int line, const char *what, const char *actual,
               const char *expected)
{
    if (actual && expected ? strcmp(actual, expected) != 0 : actual != expected)
        fail_at(file, line, "%s is \"%s\", not \"%s\"", what, or_null(actual), or_null(expected));
}

void check_contains(const char *file, int line, const char *what, const char *actual,
                    const char *part)
{
    if (!actual || !strstr(actual, part))
        fail_at(file, line, "%s is \"%s\", without \"%s\"", what, or_null(actual), part);
}
