#include "options.h"

const char *option_value(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword; options++)
        if (strcmp(options->keyword, keyword) == 0)
            return options->val;
    FAIL("there is no option %s", keyword);
}

bool is_new_in_19(const PQconninfoOption *option)
{
    return strcmp(option->keyword, "oauth_ca_file") == 0;
}

void print_options(const PQconninfoOption *options)
{
    for (; options->keyword; options++)
        if (options->val && !(options->compiled && strcmp(options->val, options->compiled) == 0))
            print_string(options->keyword, options->val);
}

void append_random(char *text, size_t size, const char *const *pieces, size_t count, size_t most)
{
    for (size_t left = random_below(most + 1); left > 0; left--) {
        const char *piece = pieces[random_below(count)];
        CHECK(strlen(text) + strlen(piece) < size);
        strcat(text, piece);
    }
}
