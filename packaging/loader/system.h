/*
 * The little that this module needs of a C library. It cannot use the real one: an auditor would
 * get a second copy of it, which breaks valgrind.
 */

#ifndef SYSTEM_H
#define SYSTEM_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Returns the result, or an error number negated. */
static inline long system_call(long number, long a, long b, long c, long d, long e)
{
#if defined __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = 0;

    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
    (void) number, (void) a, (void) b, (void) c, (void) d, (void) e;
    return -ENOSYS;
#endif
}

/* Returns the number of bytes read, which is 0 if the file cannot be read. */
static inline size_t read_file(const char *path, size_t offset, void *buffer, size_t size)
{
    long file = system_call(SYS_openat, AT_FDCWD, (long) path, O_RDONLY | O_CLOEXEC, 0, 0);

    if (file < 0)
        return 0;

    long count = system_call(SYS_pread64, file, (long) buffer, size, offset, 0);

    system_call(SYS_close, file, 0, 0, 0, 0);
    return count < 0 ? 0 : count;
}

static inline size_t length(const char *text)
{
    size_t count = 0;

    while (text[count])
        count++;
    return count;
}

/* Ends the process with oxipq-run's status for a program that it cannot apply to. */
static inline _Noreturn void refuse(const char *message)
{
    system_call(SYS_write, 2, (long) message, length(message), 0, 0);
    for (;;)
        system_call(SYS_exit_group, 125, 0, 0, 0, 0);
}

/* A star in the pattern stands for any text. */
static inline bool matches(const char *pattern, const char *text)
{
    for (; *pattern != '*'; pattern++, text++)
        if (*pattern != *text || !*text)
            return *pattern == *text;
    while (!matches(pattern + 1, text))
        if (!*text++)
            return false;
    return true;
}

/* What follows the prefix, or NULL if the text does not begin with it. */
static inline const char *after(const char *prefix, const char *text)
{
    while (*prefix)
        if (*prefix++ != *text++)
            return NULL;
    return text;
}

static inline bool equal(const char *one, const char *other)
{
    const char *rest = after(one, other);

    return rest && !*rest;
}

/* The value of a variable, given as "NAME=". The last entry counts, as it does for the loader. */
static inline const char *variable(char **environment, const char *name)
{
    const char *value = NULL;

    for (; *environment; environment++)
        if (after(name, *environment))
            value = after(name, *environment);
    return value;
}

#endif
