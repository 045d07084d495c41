#include "replay.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum { TEXT_OID = 25 };

static char pattern[LARGEST_OUTPUT];

void make_pattern(void)
{
    for (unsigned i = 0; i < sizeof pattern; i++)
        pattern[i] = 'a' + (i * 2654435761u >> 28);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

Script script_of(const char *sql)
{
    Script script = {.kind = PLAIN, .parameters = strchr(sql, '$') != NULL};

    if (sscanf(sql, "/*rows %ld %d %d", &script.count, &script.a, &script.b) == 3)
        script.kind = ROWS;
    else if (sscanf(sql, "/*out %ld %d %d", &script.count, &script.a, &script.b) == 3)
        script.kind = COPY_OUT;
    else if (starts_with(sql, "/*in*/"))
        script.kind = COPY_IN;
    else if (starts_with(sql, "/*verify*/"))
        script.kind = VERIFY;
    else if (starts_with(sql, "/*park*/"))
        script.kind = PARK;
    return script;
}

static void put16(int value)
{
    put(&(uint16_t){htons(value)}, 2);
}

static void put32(int value)
{
    put(&(uint32_t){htonl(value)}, 4);
}

static void put_header(char type, size_t length)
{
    put(&type, 1);
    put32(length + 4);
}

void put_message(char type, const void *body, size_t length)
{
    put_header(type, length);
    put(body, length);
}

void put_completion(const char *tag)
{
    put_message('C', tag, strlen(tag) + 1);
}

void describe_parameters(const Script *script)
{
    put_header('t', 2 + 4 * script->parameters);
    put16(script->parameters);
    for (int i = 0; i < script->parameters; i++)
        put32(TEXT_OID);
}

void describe_rows(const Script *script)
{
    if (script->kind == COPY_IN || script->kind == COPY_OUT) {
        put_header('n', 0);
        return;
    }

    int columns = script->kind == ROWS ? script->a : 2;
    put_header('T', 2 + columns * 22);
    put16(columns);
    for (int i = 0; i < columns; i++) {
        char name[] = {'c', 'a' + i / 26 % 26, 'a' + i % 26, 0};

        put(name, sizeof name);
        put32(0), put16(0), put32(TEXT_OID), put16(-1), put32(-1), put16(0);
    }
}

void put_row(int columns, int width)
{
    put_header('D', 2 + (size_t) columns * (4 + width));
    put16(columns);
    for (int i = 0; i < columns; i++) {
        put32(width);
        put(pattern + i, width);
    }
}

void stream_rows(const Script *script)
{
    flush();
    put_row(script->a, script->b);
    repeat(script->count);
    put_completion("SELECT 0");
}

void put_copy_response(char type)
{
    put_message(type, "\0\0\1\0\0", 5);
}

void stream_copy_out(const Script *script)
{
    put_copy_response('H');
    flush();
    put_message('d', pattern, script->a);
    put_message('d', pattern + 1, script->b);
    repeat(script->count / 2);
    put_header('c', 0);
    put_completion("COPY 0");
}
