#include "test.h"

static char **arguments;
static int count_of_arguments;

int run_scenario(int argc, char **argv, const Scenario *table, size_t count)
{
    /* So that a crash or a hang leaves what was printed before it. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; argc > 1 && i < count; i++) {
        if (strcmp(argv[1], table[i].name) == 0) {
            arguments = argv + 2;
            count_of_arguments = argc - 2;
            table[i].run();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO [ARGUMENT...], where SCENARIO is one of\n", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %s\n", table[i].name);
    return 2;
}

int argument_count(void)
{
    return count_of_arguments;
}

const char *argument(int index)
{
    if (index >= count_of_arguments)
        FAIL("the scenario needs %d arguments", index + 1);
    return arguments[index];
}

long number_argument(int index)
{
    return strtol(argument(index), NULL, 0);
}
