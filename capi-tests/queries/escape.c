/* Escaping strings, identifiers and bytea. */

#include <sys/mman.h>
#include <unistd.h>

#include "support/test.h"

static const char *const MULTIBYTE[] = {
    "UTF8", "EUC_JP", "EUC_CN", "EUC_KR", "EUC_TW", "EUC_JIS_2004", "MULE_INTERNAL",
    "SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB",
};

static void use_encoding(PGconn *conn, const char *name)
{
    CHECK_INT(PQsetClientEncoding(conn, name), 0);
}

static void use_standard_strings(PGconn *conn, bool on)
{
    EXEC(conn,
         on ? "SET standard_conforming_strings = on" : "SET standard_conforming_strings = off");
}

static void check_and_free(void *actual, const char *expected)
{
    CHECK_STR(actual, expected);
    PQfreemem(actual);
}

static void examples(void)
{
    const unsigned char bytes[] = "a'\\\0\xff";
    char out[32];
    size_t size;
    int error = -1;

    /* Until a server has said otherwise, backslashes are doubled. */
    CHECK_INT(PQescapeString(out, "a'\\", 3), 5);
    CHECK_STR(out, "a''\\\\");
    check_and_free(PQescapeBytea(bytes, 5, &size), "a''\\\\\\\\\\\\000\\\\377");
    CHECK_INT(size, 18);

    PGconn *conn = connect_to_server();
    CHECK_INT(PQescapeString(out, "a'\\", 3), 4);
    CHECK_INT(PQescapeStringConn(conn, out, "it's\0hidden", 11, &error), 5);
    CHECK(error == 0 && strcmp(out, "it''s") == 0);
    check_and_free(PQescapeLiteral(conn, "it's long", 4), "'it''s'");
    check_and_free(PQescapeLiteral(conn, "a\\b", SIZE_MAX), " E'a\\\\b'");
    check_and_free(PQescapeIdentifier(conn, "a\"b\\'", 5), "\"a\"\"b\\'\"");
    check_and_free(PQescapeByteaConn(conn, bytes, 5, &size), "\\x61275c00ff");
    CHECK_INT(size, 13);
    check_and_free(PQescapeByteaConn(conn, NULL, 0, &size), "\\x");

    unsigned char *decoded = PQunescapeBytea((const unsigned char *) "\\x61 27 5C00ff", &size);
    CHECK(size == 5 && memcmp(decoded, bytes, 5) == 0);
    PQfreemem(decoded);
    PQfinish(conn);
}

static void null_handles(void)
{
    char out[8] = "junk";
    size_t size = 7;
    int error = 0;

    CHECK_INT(PQescapeStringConn(NULL, out, "a", 1, &error), 0);
    CHECK(error == 1 && out[0] == '\0');
    CHECK(!PQescapeLiteral(NULL, "a", 1) && !PQescapeIdentifier(NULL, "a", 1));
    CHECK(!PQescapeByteaConn(NULL, (const unsigned char *) "a", 1, &size));
    CHECK(!PQunescapeBytea(NULL, &size) && size == 7);
}

/* CVE-2025-12818: a size that would wrap is refused before anything is read. */
static void absurd_length(void)
{
    PGconn *conn = connect_to_server();
    size_t size;

    CHECK(!PQescapeByteaConn(conn, (const unsigned char *) "", SIZE_MAX / 2, &size));
    CHECK_CONTAINS(PQerrorMessage(conn), "escaped bytea size exceeds the maximum allowed");
    SHOW_STR(PQerrorMessage(conn));
    CHECK(!PQescapeByteaConn(conn, (const unsigned char *) "", SIZE_MAX / 4, &size));
    CHECK_STR(PQerrorMessage(conn), "out of memory\n");
    PQfinish(conn);
}

/* An escape call starts the error message afresh, unless a command is under way. */
static void error_message(void)
{
    PGconn *conn = connect_with("client_encoding=UTF8");

    CHECK(!PQescapeLiteral(conn, "\xe6", 1));
    CHECK_STR(PQerrorMessage(conn), "incomplete multibyte character\n");
    check_and_free(PQescapeLiteral(conn, "", 0), "''");
    CHECK_STR(PQerrorMessage(conn), "");

    CHECK(PQsendQuery(conn, "SELECT 1"));
    CHECK(!PQescapeLiteral(conn, "\xff", 1) && !PQescapeIdentifier(conn, "\xe6", 1));
    CHECK_STR(PQerrorMessage(conn),
              "invalid multibyte character\nincomplete multibyte character\n");
    PQfinish(conn);
}

/* CVE-2025-1094: a caller who ignores the error gets a string that the server can only refuse. */
static void invalid_text_cannot_inject(void)
{
    static const char *const cases[][2] = {{"UTF8", "\xc0'"}, {"SJIS", "\x81'"},
                                           {"GB18030", "\x81'"}, {"EUC_JP", "\x8f'"}};
    PGconn *conn = connect_to_server();

    for (size_t i = 0; i < LENGTH(cases); i++) {
        char escaped[8], sql[32];
        int error;
        use_encoding(conn, cases[i][0]);
        PQescapeStringConn(conn, escaped, cases[i][1], 2, &error);
        CHECK_INT(error, 1);
        sprintf(sql, "SELECT '%s'", escaped);
        PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_FATAL_ERROR);
        CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "22021");
        PQclear(result);
    }
    PQfinish(conn);
}

/* The end of a page that is followed by one that cannot be touched. */
static char *new_cliff(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return pages + page;
}

static void show_and_free(PGconn *conn, char *escaped)
{
    CHECK((escaped == NULL) == (*PQerrorMessage(conn) != '\0'));
    print_string("", escaped ? escaped : PQerrorMessage(conn));
    PQfreemem(escaped);
}

/* Input and output both end at a cliff, so that one byte too many is a crash. */
static void show_escapes(PGconn *conn, const char *text, size_t length)
{
    static char *input_end, *output_end;
    if (!input_end) {
        input_end = new_cliff();
        output_end = new_cliff();
    }
    const char *from = memcpy(input_end - length, text, length);
    char *to = output_end - (2 * length + 1);
    int error;

    print_bytes("text", from, length);
    size_t written = PQescapeStringConn(conn, to, from, length, &error);
    CHECK_INT(strlen(to), written);
    print_string(error ? PQerrorMessage(conn) : "", to);

    char *with_connection = strdup(to);
    CHECK_INT(PQescapeString(to, from, length), written);
    CHECK_STR(to, with_connection);
    free(with_connection);

    show_and_free(conn, PQescapeLiteral(conn, from, length));
    show_and_free(conn, PQescapeIdentifier(conn, from, length));
}

/* Up to 200 bytes: runs of letters, and characters valid in one encoding or another or in none. */
static size_t random_text(char *text)
{
    static const char *const pieces[] = {
        "'", "\\", "\"", "''", " ", "0", "\xa4\xa2", "\xb0\xa1", "\x8e\xb1", "\x8f\xb0\xa1",
        "\x8e\xa2\xa1\xa1", "\x95\\", "\x81'", "\x81\"", "\x81\x30\x81\x30", "\x8d ", "\xc3\xa9",
        "\xe6\x97\xa5", "\xf0\x9f\x90\x98", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe0\x80\x80",
        "\x92\xb0\xa1", "\x9d\xf5\xa1\xa1",
    };
    size_t length = 0;

    for (size_t count = random_below(6); count > 0; count--) {
        size_t kind = random_below(10);
        if (kind == 0) {
            text[length++] = random_bits();
        } else if (kind < 3) {
            for (size_t run = random_below(40); run > 0; run--)
                text[length++] = 'a';
        } else {
            length = stpcpy(text + length, RANDOM_PICK(pieces)) - text;
        }
    }
    return length > 0 && random_below(8) == 0 ? length - 1 : length;
}

/* CVE-2025-1094, CVE-2025-4207: no read past the given length, even in a cut-off character. */
static void random_strings(void)
{
    PGconn *conn = connect_to_server();
    char text[256];

    seed_random(2);
    for (int encoding = 0; *pg_encoding_to_char(encoding); encoding++) {
        bool is_multibyte = PQmblen("\x81\x81", encoding) + PQmblen("\xe6\x81", encoding) > 2;
        use_encoding(conn, pg_encoding_to_char(encoding));
        for (int standard = 0; standard < 2; standard++) {
            use_standard_strings(conn, standard);
            for (int i = 0; i < (is_multibyte ? 300 : 20); i++)
                show_escapes(conn, text, random_text(text));
        }
    }
    PQfinish(conn);
}

/* Which of the bytes that follow `prefix` complete a valid text, as ranges. */
static void show_valid_endings(PGconn *conn, const char *prefix, const char *suffix)
{
    char text[8], out[2 * sizeof text];
    size_t at = strlen(prefix), length = sprintf(text, "%s?%s", prefix, suffix);
    int was_error = 1, error;

    print_quoted(text, length);
    for (int byte = 1; byte < 256; byte++, was_error = error) {
        text[at] = byte;
        PQescapeStringConn(conn, out, text, length, &error);
        if (error != was_error)
            printf(" %c%x", error ? '-' : '+', byte);
    }
    putchar('\n');
}

static void validity(void)
{
    static const char *const longer[][2] = {
        {"\x8f", "\xa1"}, {"\x8f\xa1", ""}, {"\x8e", "\xa1\xa1"}, {"\x8e\xa1", "\xa1"},
        {"\x8e\xa1\xa1", ""}, {"", "0\x81" "0"}, {"\x81", "\x81" "0"}, {"\x81" "0", "0"},
        {"\x81" "0\x81", ""}, {"", "\xa1\xa1"}, {"", "\xa1\xa1\xa1"}, {"\xe0", "\x80"},
        {"\xed", "\x80"}, {"\xf0", "\x80\x80"}, {"\xf4", "\x80\x80"},
    };
    PGconn *conn = connect_to_server();

    for (size_t i = 0; i < LENGTH(MULTIBYTE); i++) {
        use_encoding(conn, MULTIBYTE[i]);
        puts(MULTIBYTE[i]);
        for (int lead = 0x80; lead < 256; lead++)
            show_valid_endings(conn, (char[]) {lead, 0}, "");
        for (size_t j = 0; j < LENGTH(longer); j++)
            show_valid_endings(conn, longer[j][0], longer[j][1]);
    }
    PQfinish(conn);
}

static void check_round_trip(PGconn *conn, const unsigned char *bytes, size_t length,
                             unsigned char *escaped, const size_t *size)
{
    static char sql[16384];

    CHECK_INT(strlen((char *) escaped) + 1, *size);
    puts((char *) escaped);
    sprintf(sql, "SELECT '%s'::bytea", escaped);
    PGresult *result = CHECK_STATUS(PQexec(conn, sql), PGRES_TUPLES_OK);
    size_t returned_length;
    unsigned char *returned = PQunescapeBytea((unsigned char *) PQgetvalue(result, 0, 0),
                                              &returned_length);
    CHECK(returned_length == length && memcmp(returned, bytes, length) == 0);
    PQfreemem(returned);
    PQfreemem(escaped);
    PQclear(result);
}

static void bytea_round_trips(void)
{
    PGconn *conn = connect_with("options='-c escape_string_warning=off'");
    unsigned char bytes[3000];

    seed_random(3);
    for (int round = 0; round < 4; round++) {
        use_standard_strings(conn, round & 1);
        EXEC(conn, round & 2 ? "SET bytea_output = hex" : "SET bytea_output = escape");
        for (int i = 0; i < 100; i++) {
            size_t size, length = random_below(i % 10 ? 100 : sizeof bytes);
            for (size_t j = 0; j < length; j++)
                bytes[j] = random_bits();
            check_round_trip(conn, bytes, length, PQescapeByteaConn(conn, bytes, length, &size),
                             &size);
            check_round_trip(conn, bytes, length, PQescapeBytea(bytes, length, &size), &size);
        }
    }
    PQfinish(conn);
}

static void malformed_bytea(void)
{
    static const char *const pieces[] = {
        "\\", "\\\\", "\\x", "0x", "0", "3", "4", "7", "8", "a", "F", "g", " ", "\xff", "\\377",
        "00112233445566778899aabbccddeeffAABBCCDDEEFF0123456789abcdef0123",
    };

    seed_random(4);
    for (int i = 0; i < 4000; i++) {
        char text[1024];
        strcpy(text, i % 2 ? "\\x" : "");
        for (size_t count = random_below(12); count > 0; count--)
            strcat(text, RANDOM_PICK(pieces));
        size_t size;
        unsigned char *bytes = PQunescapeBytea((unsigned char *) text, &size);
        CHECK(bytes && size <= strlen(text));
        print_bytes("", bytes, size);
        PQfreemem(bytes);
    }
}

SCENARIOS(SCENARIO(examples), SCENARIO(null_handles), SCENARIO(absurd_length),
          SCENARIO(error_message), SCENARIO(invalid_text_cannot_inject), SCENARIO(random_strings),
          SCENARIO(validity), SCENARIO(bytea_round_trips), SCENARIO(malformed_bytea))
