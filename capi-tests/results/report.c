/* The wording of errors and notices, in every style, with the line and caret of their position. */

#include "support/test.h"

static const PGVerbosity VERBOSITIES[] = {PQERRORS_TERSE, PQERRORS_DEFAULT, PQERRORS_VERBOSE,
                                          PQERRORS_SQLSTATE};
static const PGContextVisibility CONTEXTS[] = {PQSHOW_CONTEXT_NEVER, PQSHOW_CONTEXT_ERRORS,
                                               PQSHOW_CONTEXT_ALWAYS};

static void show_in_style(const PGresult *result, PGVerbosity verbosity,
                          PGContextVisibility context)
{
    char *message = PQresultVerboseErrorMessage(result, verbosity, context);
    CHECK(message && *message);
    print_string("styled", message);
    PQfreemem(message);
}

static void show_in_every_style(void *unused, const PGresult *result)
{
    (void) unused;
    print_string("message", PQresultErrorMessage(result));
    for (size_t i = 0; i < LENGTH(VERBOSITIES); i++)
        for (size_t j = 0; j < LENGTH(CONTEXTS); j++)
            show_in_style(result, VERBOSITIES[i], CONTEXTS[j]);
}

static void check_message(PGconn *conn, const char *sql, const char *expected)
{
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_FATAL_ERROR);
    CHECK_CONTAINS(PQresultErrorMessage(result), expected);
    show_in_every_style(NULL, result);
    PQclear(result);
}

static void examples(void)
{
    PGconn *conn = connect_with("client_encoding=UTF8");
    PQsetNoticeReceiver(conn, show_in_every_style, NULL);

    check_message(conn, "SELECT 1,\r\n\t'\xe6\x97\xa5', nope\nFROM pg_class",
                  "LINE 2:  '\xe6\x97\xa5', nope\n"
                  "               ^\n");
    check_message(conn, "SELECT 1 +", "LINE 1: SELECT 1 +\n"
                                      "                  ^\n");
    check_message(conn, "DO $$BEGIN RAISE NOTICE 'first' USING HINT = 'h'; PERFORM nope; END$$",
                  "QUERY:  SELECT nope\nCONTEXT:  ");
    check_message(conn, "CREATE TEMP TABLE t (n int CONSTRAINT c UNIQUE); SELECT 'x'::regclass",
                  "LINE 1: ...");
    PQfinish(conn);
}

/* Writes up to `most` random pieces, and returns the end. */
static char *put_pieces(char *to, const char *const *pieces, size_t piece_count, size_t most)
{
    for (size_t count = random_below(most); count > 0; count--)
        to = stpcpy(to, pieces[random_below(piece_count)]);
    *to = '\0';
    return to;
}

/* A real server finds a mistake between two comments full of awkward characters. */
static void positions(void)
{
    static const struct {
        const char *encoding, *narrow, *wide, *other;
    } alphabets[] = {
        {"UTF8", "\xc3\xa9", "\xe6\x97\xa5", "e\xcc\x81\xf0\x9f\x90\x98"},
        {"LATIN1", "\xe9", "\xff", "\x01"},
        {"EUC_JP", "\x8e\xb1", "\xc6\xfc", "\x8f\xb0\xa1"},
        {"SJIS", "\xb1", "\x93\xfa", "\x95\\"},
        {"BIG5", "~", "\xa4\xe9", "\xb3\\"},
        {"GB18030", "\x7f", "\xc8\xd5", "\x81\x30\x81\x30"},
    };
    PGconn *conn = connect_to_server();

    seed_random(7);
    for (size_t i = 0; i < LENGTH(alphabets); i++) {
        const char *wide = alphabets[i].wide;
        const char *pieces[] = {"\n", "\r\n", "\r", "\t", "a", "word ", wide, wide, wide,
                                alphabets[i].narrow, alphabets[i].other};
        CHECK_INT(PQsetClientEncoding(conn, alphabets[i].encoding), 0);
        for (int j = 0; j < 300; j++) {
            /* Two in three stay on one line, which then grows long enough to be cut. */
            size_t skip = j % 3 ? 3 : 0, count = LENGTH(pieces) - skip;
            char sql[1024];
            char *end = put_pieces(stpcpy(sql, "/*"), pieces + skip, count, 50);
            strcpy(put_pieces(stpcpy(end, "*/?/*"), pieces + skip, count, 30), "*/");

            PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_FATAL_ERROR);
            CHECK_CONTAINS(PQresultErrorMessage(result), "^\n");
            print_string("message", PQresultErrorMessage(result));
            PQclear(result);
        }
    }
    PQfinish(conn);
}

/* A scripted server answers each query with random fields, in a random encoding. */
static void any_fields(void)
{
    static const char *const pieces[] = {
        "\n", "\r", "\t", "a", "several words", "\x01", "\x81", "0", "\x8e", "\x8f", "\x92", "\xb1",
        "\xcc\x81", "\xe6\x97\xa5", "\xe6\x97\xa5\xe6\x9c\xac", "\xf0\x9f\x90\x98", "\xff",
    };
    PGconn *conn = connect_to_server();
    PQsetNoticeReceiver(conn, show_in_every_style, NULL);

    seed_random(8);
    for (int i = 0; i < 1500; i++) {
        char sql[1024];
        size_t skip = i % 2 ? 2 : 0;
        /* Stock reads past a character that the end of the query cuts short. */
        strcpy(put_pieces(sql, pieces + skip, LENGTH(pieces) - skip, 60), "end");
        PQsetErrorVerbosity(conn, RANDOM_PICK(VERBOSITIES));
        PQsetErrorContextVisibility(conn, RANDOM_PICK(CONTEXTS));

        PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_FATAL_ERROR);
        show_in_every_style(NULL, result);
        SHOW_STR(PQerrorMessage(conn));
        PQclear(result);
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(examples), SCENARIO(positions), SCENARIO(any_fields))
