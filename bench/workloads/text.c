/* Calls that send nothing. All but the last take BYTES TIMES. */

#include "workloads.h"

/* Exported for PostgreSQL's own programs, but in no public header. */
typedef struct {
    char *data;
    size_t len, maxlen;
} *PQExpBuffer;
PQExpBuffer createPQExpBuffer(void);
void printfPQExpBuffer(PQExpBuffer buffer, const char *format, ...);

static char *text_with_quotes(long spacing)
{
    char *text = text_of(arg[0]);

    for (long i = spacing - 1; i < arg[0]; i += spacing)
        text[i] = '\'';
    return text;
}

static void note_and_free(void *string)
{
    CHECK(string);
    note(string, strlen(string));
    PQfreemem(string);
}

/* A literal with a quote every 97 bytes, and a bytea there and back. */
void escape(void)
{
    char *text = text_with_quotes(97);

    for (long i = 0; i < arg[1]; i++) {
        size_t hex_size, size;
        char *literal = PQescapeLiteral(conn, text, arg[0]);
        unsigned char *hex = PQescapeByteaConn(conn, (unsigned char *) text, arg[0], &hex_size);
        CHECK(literal && hex);

        unsigned char *bytes = PQunescapeBytea(hex, &size);
        CHECK(bytes && size == (size_t) arg[0] && memcmp(bytes, text, size) == 0);
        note(literal, strlen(literal));
        note((char *) hex, hex_size - 1);
        PQfreemem(literal), PQfreemem(hex), PQfreemem(bytes);
    }
}

void escape_literal(void)
{
    char *text = text_with_quotes(11);

    for (long i = 0; i < arg[1]; i++)
        note_and_free(PQescapeLiteral(conn, text, arg[0]));
}

void escape_identifier(void)
{
    char *text = text_of(arg[0]);

    for (long i = 0; i < arg[1]; i++)
        note_and_free(PQescapeIdentifier(conn, text, arg[0]));
}

void escape_string(void)
{
    char *text = text_with_quotes(11), *escaped = text_of(2 * arg[0]);

    for (long i = 0; i < arg[1]; i++)
        note(escaped, PQescapeStringConn(conn, escaped, text, arg[0], NULL));
}

void escape_bytea(void)
{
    unsigned char *bytes = (unsigned char *) text_of(arg[0]);
    size_t size;

    for (long i = 0; i < arg[1]; i++)
        note_and_free(PQescapeByteaConn(conn, bytes, arg[0], &size));
}

void unescape_bytea(void)
{
    size_t size;
    unsigned char *hex = PQescapeByteaConn(conn, (unsigned char *) text_of(arg[0]), arg[0], &size);

    for (long i = 0; i < arg[1]; i++) {
        unsigned char *bytes = PQunescapeBytea(hex, &size);

        CHECK(bytes);
        checksum += size + bytes[0] + bytes[size - 1];
        PQfreemem(bytes);
    }
}

/* Calls `measure` on each character of a text that is mostly ASCII, as psql does on a table. */
static void measure_characters(int (*measure)(const char *, int))
{
    static const char wide[] = "é語";
    char *text = text_of(arg[0]);
    int encoding = PQclientEncoding(conn);

    memcpy(text, wide, strlen(wide));
    for (long i = 0; i < arg[1]; i++)
        for (const char *at = text; *at; at++)
            if ((*at & 0xc0) != 0x80)
                checksum += measure(at, encoding);
}

void character_lengths(void)
{
    measure_characters(PQmblen);
}

void character_widths(void)
{
    measure_characters(PQdsplen);
}

void buffer_printf(void)
{
    char *name = text_of(arg[0]);
    PQExpBuffer buffer = createPQExpBuffer();

    for (long i = 0; i < arg[1]; i++) {
        printfPQExpBuffer(buffer, "ALTER TABLE %s OWNER TO %s; -- %ld", name, "owner", i);
        note(buffer->data, buffer->len);
    }
}

/* COLUMNS TIMES: finds every column of a result by its name. */
void column_numbers(void)
{
    PGresult *result = PQmakeEmptyPGresult(conn, PGRES_TUPLES_OK);
    PGresAttDesc *columns = calloc(arg[0], sizeof *columns);

    CHECK(columns);
    for (int column = 0; column < arg[0]; column++)
        CHECK(asprintf(&columns[column].name, "column_%d", column) > 0);
    CHECK(PQsetResultAttrs(result, arg[0], columns));
    for (long i = 0; i < arg[1]; i++)
        for (int column = 0; column < arg[0]; column++)
            CHECK(PQfnumber(result, columns[column].name) == column);
}
