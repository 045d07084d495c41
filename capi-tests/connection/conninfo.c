/* PQconndefaults, PQconninfoParse and PQconninfoFree. Nothing here connects. */

#include <link.h>
#include <pthread.h>

#include "support/options.h"

static void declarations(void)
{
    PQconninfoOption *options = PQconndefaults();
    int count = 0;
    for (const PQconninfoOption *option = options; option->keyword; option++, count++) {
        if (is_new_in_19(option))
            continue;
        printf("%s\n", option->keyword);
        SHOW_STR(option->envvar);
        SHOW_STR(option->compiled);
        SHOW_STR(option->val);
        SHOW_STR(option->label);
        SHOW_STR(option->dispchar);
        SHOW_INT(option->dispsize);
    }
    CHECK_INT(count, PQlibVersion() >= 190000 ? 51 : 50);
    CHECK(!options[count].val && !options[count].label && !options[count].dispsize);
    CHECK_STR(option_value(options, "sslmode"), "prefer");
    PQconninfoFree(options);
    PQconninfoFree(NULL);
}

static void every_variable(void)
{
    PQconninfoOption *before = PQconndefaults();
    for (const PQconninfoOption *option = before; option->keyword; option++)
        if (option->envvar && !is_new_in_19(option))
            setenv(option->envvar, option->label, 1);

    PQconninfoOption *after = PQconndefaults();
    for (const PQconninfoOption *option = after; option->keyword; option++)
        if (!is_new_in_19(option))
            CHECK_STR(option->val, option->envvar ? option->label : option->compiled);
    print_options(after);
    PQconninfoFree(before);
    PQconninfoFree(after);
}

static void defaults(void)
{
    PQconninfoOption *options = PQconndefaults();
    print_options(options);
    PQconninfoFree(options);
}

static int is_libldap(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void) size, (void) unused;
    return strstr(object->dlpi_name, "/libldap") != NULL;
}

static void ldap_is_loaded(void)
{
    PQconninfoFree(PQconndefaults());
    print_string("loaded", dl_iterate_phdr(is_libldap, NULL) ? "yes" : "no");
}

static void *read_defaults_once_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    PQconninfoFree(PQconndefaults());
    pthread_testcancel();
    return unused;
}

static void cancelled_thread(void)
{
    pthread_t thread;
    void *outcome;
    CHECK_INT(pthread_create(&thread, NULL, read_defaults_once_cancelled, NULL), 0);
    CHECK_INT(pthread_join(thread, &outcome), 0);
    CHECK(outcome == PTHREAD_CANCELED);
}

/* Prints the options or the error, and returns whether there were options. */
static bool print_parsed(const char *text)
{
    char *error = "left alone";
    PQconninfoOption *options = PQconninfoParse(text, &error);
    bool parsed = options != NULL;
    CHECK(parsed == !error);
    print_string("input", text);
    if (!parsed)
        print_string("error", error);
    for (const PQconninfoOption *option = options; parsed && option->keyword; option++)
        if (option->val)
            print_string(option->keyword, option->val);
    PQconninfoFree(options);
    free(error);
    return parsed;
}

static void examples(void)
{
    PQconninfoOption *options = PQconninfoParse("user = 'o\\'k' dbname=a\\ b port=1 port=2", NULL);
    CHECK_STR(option_value(options, "user"), "o'k");
    CHECK_STR(option_value(options, "dbname"), "a b");
    CHECK_STR(option_value(options, "port"), "2");
    CHECK_STR(option_value(options, "host"), NULL);
    CHECK_STR(option_value(options, "sslmode"), NULL);
    PQconninfoFree(options);

    options = PQconninfoParse("postgres://me:p%40ss@[::1]:7,b,%2Ftmp:9/d%20b?ssl=true", NULL);
    CHECK_STR(option_value(options, "user"), "me");
    CHECK_STR(option_value(options, "password"), "p@ss");
    CHECK_STR(option_value(options, "host"), "::1,b,/tmp");
    CHECK_STR(option_value(options, "port"), "7,,9");
    CHECK_STR(option_value(options, "dbname"), "d b");
    CHECK_STR(option_value(options, "sslmode"), "require");
    PQconninfoFree(options);

    CHECK(print_parsed(""));
    CHECK(!print_parsed("colour=red"));
    CHECK(!PQconninfoParse("colour=red", NULL));
}

/* Stock crashes. */
static void null_string(void)
{
    CHECK(!print_parsed(NULL));
}

static const char *const KEYWORDS[] = {
    "host", "port", "user", "dbname", "options", "password", "sslmode", "requiressl", "ssl", "",
};

static void append_keyword(char *text)
{
    strcat(text, RANDOM_PICK(KEYWORDS));
}

static void random_keyword_strings(void)
{
    static const char *const blanks[] = {" ", "\t", "\n", "\v", "\f", "\r"};
    static const char *const pieces[] = {
        "a", "1", "xyz", "'", "''", "'b c'", "\\", "\\'", "\\\\", "\\ ", "=", " ", "\"", ",",
        "\xff", "\xc3\xa9", "\xa0", "\xf4\x8f\xbd\x81", "%s",
    };
    int parsed = 0;
    seed_random(1);
    for (int round = 0; round < 5000; round++) {
        char text[512] = "";
        for (size_t pairs = 1 + random_below(3); pairs > 0; pairs--) {
            APPEND_RANDOM(text, blanks, 2);
            append_keyword(text);
            APPEND_RANDOM(text, blanks, 1);
            strcat(text, random_below(20) ? "=" : "");
            APPEND_RANDOM(text, blanks, 1);
            APPEND_RANDOM(text, pieces, 4);
        }
        parsed += print_parsed(text);
    }
    CHECK(parsed > 500 && parsed < 4500);
}

static void append_uri_part(char *text)
{
    static const char *const plain[] = {"a", "db", "1", "true", "%2F", "%e9", "%2c", "\xff", "+"};
    static const char *const odd[] = {
        "%", "%0", "%00", "%g1", " ", "  ", "\t", "@", ":", "/", "?", "&", "=", ",", "[", "]", "#",
    };
    for (size_t pieces = random_below(3); pieces > 0; pieces--)
        strcat(text, random_below(6) ? RANDOM_PICK(plain) : RANDOM_PICK(odd));
}

static void maybe_append_part(char *text, const char *before, const char *after)
{
    if (random_below(2)) {
        strcat(text, before);
        append_uri_part(text);
        strcat(text, after);
    }
}

static void random_uris(void)
{
    static const char *const schemes[] = {"postgresql://", "postgres://"};
    int parsed = 0;
    seed_random(2);
    for (int round = 0; round < 10000; round++) {
        char text[512];
        strcpy(text, random_below(50) ? RANDOM_PICK(schemes) : "Postgres://");
        if (random_below(2)) {
            append_uri_part(text);
            maybe_append_part(text, ":", "");
            strcat(text, "@");
        }
        for (size_t hosts = random_below(4); hosts > 0; hosts--) {
            if (random_below(4))
                append_uri_part(text);
            else
                maybe_append_part(text, random_below(4) ? "[::" : "[", random_below(9) ? "]" : "");
            maybe_append_part(text, ":", "");
            strcat(text, hosts > 1 ? "," : "");
        }
        maybe_append_part(text, "/", "");
        for (size_t i = 0, parameters = random_below(3); i < parameters; i++) {
            strcat(text, i == 0 ? "?" : "&");
            append_keyword(text);
            if (!random_below(8))
                append_uri_part(text);
            strcat(text, "=");
            append_uri_part(text);
        }
        parsed += print_parsed(text);
    }
    CHECK(parsed > 1000 && parsed < 9000);
}

SCENARIOS(SCENARIO(declarations), SCENARIO(every_variable), SCENARIO(defaults),
          SCENARIO(ldap_is_loaded), SCENARIO(cancelled_thread), SCENARIO(examples),
          SCENARIO(null_string), SCENARIO(random_keyword_strings), SCENARIO(random_uris))
