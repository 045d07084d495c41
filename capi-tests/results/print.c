/* PQprint, PQdisplayTuples and PQprintTuples. */

#include <limits.h>
#include <signal.h>

#include "support/test.h"

static PGresult *new_table(int columns, char *const *names)
{
    PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    PGresAttDesc descriptions[8] = {0};

    for (int column = 0; column < columns; column++)
        descriptions[column].name = names[column];
    CHECK(PQsetResultAttrs(result, columns, descriptions));
    return result;
}

static PGresult *counting_table(int rows)
{
    PGresult *result = new_table(2, (char *[]) {"n", "word"});

    for (int row = 0; row < rows; row++) {
        char number[16];
        CHECK(PQsetvalue(result, row, 0, number, sprintf(number, "%d", 9 + row)));
        CHECK(PQsetvalue(result, row, 1, "ab", 2));
    }
    return result;
}

static PGresult *random_table(void)
{
    static char *const names[] = {"a", "", "id", "a rather long name", "\xe6\x97\xa5", "n",
                                  "value"};
    static const struct {
        char *bytes;
        int length;
    } values[] = {
        {"1", 1}, {"42", 2}, {"-1.5e3", 6}, {"1 000", 5}, {"7", 1}, {"", 0}, {NULL, -1}, {"e5", 2},
        {"1.", 2}, {"some words", 10}, {"\xc3\xa9", 2}, {"1\0binary", 8}, {"\0hidden bytes", 13},
        {"a\nb", 3},
    };
    int columns = random_below(5), rows = columns ? random_below(4) : 0;
    PGresult *result = new_table(columns, names + random_below(3));

    for (int cell = 0; cell < rows * columns; cell++) {
        size_t pick = random_below(LENGTH(values));
        CHECK(PQsetvalue(result, cell / columns, cell % columns, values[pick].bytes,
                         values[pick].length));
    }
    return result;
}

#define CHECK_PRINTS(call, expected) \
    do { \
        char *text; \
        size_t size; \
        FILE *out = open_memstream(&text, &size); \
        call; \
        fclose(out); \
        CHECK_STR(text, expected); \
        free(text); \
    } while (0)

static void examples(void)
{
    PGresult *result = counting_table(2);
    PQprintOpt options = {.header = 1, .align = 1, .fieldSep = "|"};

    CHECK_PRINTS(PQprint(out, result, &options),
                 " n|word\n--+----\n 9|ab  \n10|ab  \n(2 rows)\n\n");
    CHECK_PRINTS(PQdisplayTuples(result, out, 0, ",", 0, 0),
                 "9,ab,\n10,ab,\n\nQuery returned 2 rows.\n");
    CHECK_PRINTS(PQprintTuples(result, out, 1, 1, 3), " n   word\n 9   ab \n 10  ab \n");
    CHECK_PRINTS(PQprint(out, NULL, &options), "");
    CHECK_PRINTS(PQdisplayTuples(NULL, out, 1, NULL, 1, 0), "\n\n\nQuery returned 0 rows.\n");
    CHECK_PRINTS(PQprintTuples(NULL, out, 1, 0, 0), "");
    PQclear(result);
}

static char *const SEPARATORS[] = {"|", "", " :: "};

static void every_option(void)
{
    static char *const attributes[] = {NULL, "border=1"}, *const captions[] = {NULL, "", "Title"};
    char **labels[] = {
        NULL, (char *[]) {NULL}, (char *[]) {"x", NULL},
        (char *[]) {"", "a label that is longer still", "y", "z", "spare", NULL},
    };

    seed_random(5);
    for (int i = 0; i < 32 * 80; i++) {
        PGresult *result = random_table();
        PQprintOpt options = {
            .header = i & 1, .align = i & 2, .standard = i & 4, .html3 = i & 8, .expanded = i & 16,
            .pager = 1,
        };
        options.fieldSep = RANDOM_PICK(SEPARATORS);
        options.tableOpt = RANDOM_PICK(attributes);
        options.caption = RANDOM_PICK(captions);
        options.fieldName = RANDOM_PICK(labels);
        printf("== %d\n", i);
        PQprint(i % 3 ? stdout : NULL, result, &options);
        PQclear(result);
    }
}

static void older_functions(void)
{
    seed_random(6);
    for (int i = 0; i < 800; i++) {
        PGresult *result = random_table();
        printf("== %d\n", i);
        PQdisplayTuples(result, i % 3 ? stdout : NULL, i & 1,
                        i % 5 ? RANDOM_PICK(SEPARATORS) : NULL, i & 2, i & 4);
        PQprintTuples(result, stdout, i & 1, i & 2, (int) random_below(12) - 2);
        PQclear(result);
    }
}

/* Meant for a terminal: tables on both sides of the height that calls for the pager. */
static void paging(void)
{
    for (int i = 0; i < 16; i++)
        for (int rows = 0; rows <= number_argument(0); rows++) {
            PGresult *result = counting_table(rows);
            PQprintOpt options = {
                .header = i & 1, .standard = i & 2, .expanded = i & 4, .html3 = i == 15,
                .pager = i != 14,
                .align = 1, .fieldSep = i & 8 ? " | " : "|",
            };
            printf("== %d %d\n", i, rows);
            PQprint(stdout, result, &options);
            PQclear(result);
        }
}

static void pager_quits_early(void)
{
    PGresult *result = counting_table(50000);
    sigset_t blocked, pending;

    signal(SIGPIPE, SIG_DFL);
    PQprint(stdout, result, &(PQprintOpt) {.pager = 1, .fieldSep = "|"});
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGPIPE));
    puts("survived");
    PQclear(result);
}

/* Counts the bytes up to the rule under the header, and then fails, which ends the printing. */
static ssize_t count_until_rule(void *total, const char *bytes, size_t count)
{
    if (bytes[0] == '-')
        return 0;
    *(size_t *) total += count;
    return count;
}

/* Each line is longer than an int can count. */
static void huge_lines(void)
{
    static char separator[(1 << 20) + 1];
    static PGresAttDesc descriptions[2050];
    const size_t columns = LENGTH(descriptions);
    PGresult *result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    size_t total = 0;
    FILE *out = fopencookie(&total, "w", (cookie_io_functions_t) {.write = count_until_rule});

    setbuf(out, NULL);
    memset(separator, '|', sizeof separator - 1);
    for (size_t column = 0; column < columns; column++)
        descriptions[column].name = "n";
    CHECK(PQsetResultAttrs(result, columns, descriptions));
    PQprint(out, result, &(PQprintOpt) {.header = 1, .align = 1, .fieldSep = separator});
    fclose(out);

    size_t line = columns + (columns - 1) * strlen(separator) + 1;
    CHECK(line > INT_MAX && total == line);
    PQclear(result);
}

SCENARIOS(SCENARIO(examples), SCENARIO(every_option), SCENARIO(older_functions), SCENARIO(paging),
          SCENARIO(pager_quits_early), SCENARIO(huge_lines))
