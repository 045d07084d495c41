/* Encoding names, and the length and width of every character of every encoding. */

#include <sys/mman.h>
#include <unistd.h>

#include "support/test.h"

/* Exported, but in no public header. */
int pg_valid_server_encoding(const char *name);
int pg_utf_mblen(const unsigned char *text);

enum { ENCODING_COUNT = 42, SQL_ASCII = 0, UTF8 = 6 };

static void show_lookup(const char *name)
{
    printf("%s: %d %d\n", name, pg_char_to_encoding(name), pg_valid_server_encoding(name));
}

static void names(void)
{
    static const char *const spellings[] = {
        "abc", "alt", "koi8", "KOI8-R", "Koi8_U", "mskanji", "Shift-JIS", "tcvn", "TCVN-5712",
        "unicode", "vscii", "win", "windows", "u.t.f 8", "utf\xc3\xa9" "8", "utf16", "ascii", "-",
        "",
        "auto", "euc", "mule", "sjis2004", "gb2312",
    };
    static const char *const families[] = {"win", "Windows-", "cp", "latin", "ISO-8859-"};

    for (int id = -2; id < ENCODING_COUNT + 2; id++) {
        const char *name = pg_encoding_to_char(id);
        printf("%d: %d ", id, pg_valid_server_encoding_id(id));
        show_lookup(name);
        CHECK_INT(pg_char_to_encoding(name), id >= 0 && id < ENCODING_COUNT ? id : -1);
    }
    for (size_t i = 0; i < LENGTH(spellings); i++)
        show_lookup(spellings[i]);

    char name[80];
    for (size_t i = 0; i < LENGTH(families); i++)
        for (int number = 0; number < 1300; number++) {
            sprintf(name, "%s%d", families[i], number);
            if (pg_char_to_encoding(name) >= 0)
                show_lookup(name);
        }
    sprintf(name, "%63s", "utf8");
    CHECK_INT(pg_char_to_encoding(name), UTF8);
    sprintf(name, "%64s", "utf8");
    CHECK_INT(pg_char_to_encoding(name), -1);
    CHECK_INT(pg_char_to_encoding(NULL), -1);
    CHECK_INT(pg_valid_server_encoding("SJIS"), -1);
    CHECK_STR(pg_encoding_to_char(256 + UTF8), "");
}

static void environment(void)
{
    CHECK_INT(PQenv2encoding(), SQL_ASCII);
    setenv("PGCLIENTENCODING", "utf-8", 1);
    CHECK_INT(PQenv2encoding(), UTF8);
    setenv("PGCLIENTENCODING", "auto", 1);
    CHECK_INT(PQenv2encoding(), SQL_ASCII);
    setenv("PGCLIENTENCODING", "", 1);
    CHECK_INT(PQenv2encoding(), SQL_ASCII);
}

/* Prints a line only where the answers change, which keeps a sweep's output short. */
static void show_change(unsigned at, const char *text, int encoding)
{
    static int last[3];
    int now[3] = {PQmblen(text, encoding), PQmblenBounded(text, encoding),
                  PQdsplen(text, encoding)};

    if (memcmp(last, now, sizeof now) != 0)
        printf("%d %x: %d %d %d\n", encoding, at, now[0], now[1], now[2]);
    memcpy(last, now, sizeof now);
}

static void first_two_bytes(void)
{
    static const unsigned char seconds[] = {0, ' ', '/', '0', '9', ':', '\\', 0x80, 0xa1, 0xff};

    for (int encoding = -1; encoding <= ENCODING_COUNT; encoding++)
        for (size_t i = 0; i < LENGTH(seconds); i++)
            for (unsigned lead = 0; lead < 256; lead++) {
                unsigned char text[5] = {lead, seconds[i]};
                show_change(lead << 8 | seconds[i], (char *) text, encoding);
                CHECK_INT(pg_utf_mblen(text), PQmblen((char *) text, UTF8));
            }
}

/* Every number that four bytes can spell: surrogates and those beyond Unicode too. */
static void every_code_point(void)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};

    for (unsigned code = 0; code < 1 << 21; code++) {
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        char text[5] = {leads[following] | code >> 6 * following};
        for (int i = 1; i <= following; i++)
            text[i] = 0x80 | (code >> 6 * (following - i) & 0x3f);
        show_change(code, text, UTF8);
    }
    CHECK_INT(PQdsplen("\xe6\x97\xa5", UTF8), 2);
    CHECK_INT(PQdsplen("\xcc\x81", UTF8), 0);
    CHECK_INT(PQdsplen("\n", UTF8), -1);
}

static void last_byte_of_a_page(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    char *last = pages + page - 1;

    *last = 'a';
    for (int encoding = 0; encoding < ENCODING_COUNT; encoding++) {
        CHECK_INT(PQmblen(last, encoding), 1);
        CHECK_INT(PQmblenBounded(last, encoding), 1);
        CHECK_INT(PQdsplen(last, encoding), 1);
    }
    *last = '\xe6';
    CHECK_INT(PQmblen(last, UTF8), 3);
}

SCENARIOS(SCENARIO(names), SCENARIO(environment), SCENARIO(first_two_bytes),
          SCENARIO(every_code_point), SCENARIO(last_byte_of_a_page))
