/* What PostgreSQL's tools import without a public header: PQExpBuffer and pqsignal. */

#include <errno.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>

#include "support/expbuffer.h"
#include "support/test.h"

typedef void (*Handler)(int);
Handler pqsignal(int, Handler);

#define CHECK_BROKEN(buffer) \
    CHECK((buffer)->capacity == 0 && (buffer)->len == 0 && (buffer)->data[0] == '\0')

static void append_list(Buffer *buffer, const char *format, ...)
{
    for (bool done = false; !done;) {
        va_list arguments;
        va_start(arguments, format);
        done = appendPQExpBufferVA(buffer, format, arguments);
        va_end(arguments);
    }
}

static void appending(void)
{
    Buffer *buffer = createPQExpBuffer();
    CHECK_STR(buffer->data, "");
    appendPQExpBufferStr(buffer, "one");
    appendPQExpBufferChar(buffer, ' ');
    appendPQExpBuffer(buffer, "%d ", 2);
    append_list(buffer, "%s %.1f", "three", 4.0);
    CHECK_STR(buffer->data, "one 2 three 4.0");

    buffer->len = 3;
    appendBinaryPQExpBuffer(buffer, "\0x", 2);
    CHECK(buffer->len == 5 && memcmp(buffer->data, "one\0x", 6) == 0);
    printfPQExpBuffer(buffer, "%s", "anew");
    CHECK_STR(buffer->data, "anew");
    appendPQExpBuffer(buffer, "%s!", buffer->data);
    CHECK_STR(buffer->data, "anewanew!");
    append_list(buffer, "%5000d", 1);
    CHECK_INT(strlen(buffer->data), 5009);
    resetPQExpBuffer(buffer);
    CHECK(buffer->len == 0 && buffer->data[0] == '\0');
    destroyPQExpBuffer(buffer);
}

static void growing(void)
{
    Buffer buffer;
    initPQExpBuffer(&buffer);
    for (size_t length = 1; length < 2000; length++) {
        size_t before = buffer.capacity;
        appendPQExpBufferChar(&buffer, 'x');
        CHECK(buffer.len == length && strlen(buffer.data) == length);
        if (buffer.capacity != before)
            printf("%zu: %zu\n", length, buffer.capacity);
    }
    CHECK_INT(enlargePQExpBuffer(&buffer, 100000), 1);
    SHOW_INT(buffer.capacity);
    free(buffer.data);
}

static void breaking(void)
{
    Buffer buffer;
    initPQExpBuffer(&buffer);
    CHECK_INT(enlargePQExpBuffer(&buffer, INT_MAX), 0);
    CHECK_BROKEN(&buffer);
    appendPQExpBufferStr(&buffer, "lost");
    appendPQExpBufferChar(&buffer, 'x');
    appendPQExpBuffer(&buffer, "%d", 1);
    append_list(&buffer, "%d", 1);
    CHECK_INT(enlargePQExpBuffer(&buffer, 0), 0);
    CHECK_BROKEN(&buffer);

    printfPQExpBuffer(&buffer, "mended");
    CHECK_STR(buffer.data, "mended");
    appendBinaryPQExpBuffer(&buffer, "x", SIZE_MAX);
    CHECK_BROKEN(&buffer);
    resetPQExpBuffer(&buffer);
    CHECK(buffer.capacity > 0);
    termPQExpBuffer(&buffer);
    termPQExpBuffer(&buffer);
    CHECK_BROKEN(&buffer);

    static const char *const invalid[] = {
        "%", "%n", "%#x", "% d", "%jd", "%Lf", "%a", "%F", "%0$d", "%32$d", "%2$d", "%1$d %d",
        "%1$d %1$s",
    };
    for (size_t i = 0; i < LENGTH(invalid); i++) {
        printfPQExpBuffer(&buffer, invalid[i], 1, 2);
        CHECK_BROKEN(&buffer);
    }

    resetPQExpBuffer(NULL);
    destroyPQExpBuffer(NULL);
    appendPQExpBuffer(NULL, "%d", 1);
    appendPQExpBufferStr(NULL, "x");
    CHECK_INT(enlargePQExpBuffer(NULL, 1), 0);
}

#define CHECK_FORMAT(expected, ...) \
    (printfPQExpBuffer(buffer, __VA_ARGS__), CHECK_STR(buffer->data, expected))

static void dialect(void)
{
    Buffer *buffer = createPQExpBuffer();
    const char unterminated[] = {'a', 'b'};

    errno = ENOENT;
    CHECK_FORMAT("No such file or directory: 100%", "%m: 100%%");
    CHECK_FORMAT("(null) (nu", "%s %.3s", NULL, NULL);
    CHECK_FORMAT("Infinity -Infinity NaN", "%f %g %+e", INFINITY, -INFINITY, -NAN);
    CHECK_FORMAT("00000007 70000 1234567", "%08.3d %hd %'d", 7, 70000, 1234567);
    CHECK_FORMAT("ab|1  |  2|3.500000", "%.*s|%*d|%*d|%.*f", 2, unterminated, -3, 1, 3, 2, -1, 3.5);
    CHECK_FORMAT("b   1.5 a b $", "%2$s %3$*4$.*5$f %1$s %2$s $", "a", "b", 1.5, 5, 1);
    CHECK_FORMAT("$1 = 2", "$%d = %zu", 1, (size_t) 2);
    CHECK_FORMAT("(nil) 0x1f", "%p %p", NULL, (void *) 31);
    /* More than any calling convention passes in registers. */
    CHECK_FORMAT("123456789 123456789", "%d%d%d%d%d%d%d%d%d %g%g%g%g%g%g%g%g%g",
                 1, 2, 3, 4, 5, 6, 7, 8, 9, 1., 2., 3., 4., 5., 6., 7., 8., 9.);
    destroyPQExpBuffer(buffer);
}

static void random_formats(void)
{
    static const char *const flags[] = {"", "", "-", "+", "0", "+0", "-0", "-+"};
    static const char *const widths[] = {"", "", "1", "6", "25"};
    static const char *const precisions[] = {"", "", ".", ".0", ".2", ".17", ".60"};
    static const char *const conversions[] = {
        "d", "i", "u", "o", "x", "X", "hu", "ld", "lu", "lld", "llx", "llo", "zu", "zd",
        "c", "s", "e", "E", "f", "g", "G", "lf",
    };
    static const long long integers[] = {0, 1, -1, 42, INT_MIN, INT_MAX, LLONG_MIN, LLONG_MAX};
    static const double doubles[] = {0.0, -0.0, 0.5, -2.5, 1e-7, 123456789.125, DBL_MAX, DBL_MIN,
                                     INFINITY, -INFINITY, NAN};
    static const char *const strings[] = {"", "text", "\xe6\x97\xa5\xff", NULL};
    Buffer *buffer = createPQExpBuffer();

    seed_random(1);
    for (int i = 0; i < 10000; i++) {
        const char *conversion = RANDOM_PICK(conversions);
        char format[32] = "<%";
        strcat(format, RANDOM_PICK(flags));
        strcat(format, RANDOM_PICK(widths));
        strcat(format, RANDOM_PICK(precisions));
        strcat(strcat(format, conversion), ">");

        if (strpbrk(conversion, "eEfgG"))
            printfPQExpBuffer(buffer, format, RANDOM_PICK(doubles));
        else if (*conversion == 's')
            printfPQExpBuffer(buffer, format, RANDOM_PICK(strings));
        else if (strpbrk(conversion, "lz"))
            printfPQExpBuffer(buffer, format, RANDOM_PICK(integers));
        else
            printfPQExpBuffer(buffer, format, (int) RANDOM_PICK(integers));
        CHECK(buffer->len >= 2 && buffer->data[buffer->len - 1] == '>');
        print_bytes(format, buffer->data, buffer->len);
    }
    destroyPQExpBuffer(buffer);
}

static volatile sig_atomic_t caught;

static void catch(int signal)
{
    caught = signal;
}

static int flags_after_pqsignal(int signal)
{
    struct sigaction action;
    CHECK(pqsignal(signal, catch) != SIG_ERR && sigaction(signal, NULL, &action) == 0);
    return action.sa_flags & (SA_RESTART | SA_NOCLDSTOP);
}

static void signals(void)
{
    CHECK_INT(flags_after_pqsignal(SIGUSR1), SA_RESTART);
    CHECK_INT(flags_after_pqsignal(SIGALRM), 0);
    CHECK_INT(flags_after_pqsignal(SIGCHLD), SA_RESTART | SA_NOCLDSTOP);
    raise(SIGUSR1);
    CHECK_INT(caught, SIGUSR1);
    CHECK(pqsignal(SIGUSR1, SIG_IGN) == catch);
    CHECK(pqsignal(SIGKILL, catch) == SIG_ERR && errno == EINVAL);
}

SCENARIOS(SCENARIO(appending), SCENARIO(growing), SCENARIO(breaking), SCENARIO(dialect),
          SCENARIO(random_formats), SCENARIO(signals))
