#include "replay.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum { HEADER = 5, SSL_REQUEST = 80877103, GSS_REQUEST = 80877104 };
enum { MOST_STATEMENTS = 32, LARGE_BIND = 4096, SMALL_RESULT = 100 };

typedef struct {
    char name[32];
    Script script;
} Statement;

static struct {
    Statement statements[MOST_STATEMENTS];
    int statement_count;
    Script portal;
    enum { NOT_COPYING, SIMPLE_COPY, EXTENDED_COPY } copy;
    bool verifying, parked;
    unsigned long receipt;
} session;

static uint32_t integer_at(const char *bytes)
{
    uint32_t value;

    memcpy(&value, bytes, sizeof value);
    return ntohl(value);
}

static bool skip(size_t left, bool is_payload)
{
    for (size_t count; (count = left) > 0; left -= count) {
        const char *bytes = take(&count);

        if (!bytes)
            return false;
        if (is_payload && session.verifying)
            for (size_t i = 0; i < count; i++)
                session.receipt = session.receipt * 31 + bytes[i];
        else if (is_payload)
            session.receipt += count;
    }
    return true;
}

static void ready(void)
{
    put_message('Z', "I", 1);
}

static void complete_with_receipt(const char *command)
{
    char tag[64];

    snprintf(tag, sizeof tag, "%s %lu", command, session.receipt);
    put_completion(tag);
    session.receipt = 0;
}

/* A new name takes a new place, and the last place when all are taken. */
static Script *statement_named(const char *name)
{
    for (int i = 0; i < session.statement_count; i++)
        if (strcmp(session.statements[i].name, name) == 0)
            return &session.statements[i].script;
    session.statement_count += session.statement_count < MOST_STATEMENTS;

    Statement *added = &session.statements[session.statement_count - 1];
    snprintf(added->name, sizeof added->name, "%s", name);
    return &added->script;
}

static void simple_query(Script script)
{
    session.verifying |= script.kind == VERIFY;
    session.parked |= script.kind == PARK;
    if (script.kind == COPY_IN) {
        put_copy_response('G');
        session.copy = SIMPLE_COPY;
        return;
    }
    if (script.kind == ROWS) {
        describe_rows(&script);
        stream_rows(&script);
    } else if (script.kind == COPY_OUT) {
        stream_copy_out(&script);
    } else {
        put_completion("SET");
    }
    ready();
}

static void execute(const Script *script)
{
    if (script->kind == COPY_IN) {
        put_copy_response('G');
        session.copy = EXTENDED_COPY;
    } else if (script->kind == COPY_OUT) {
        stream_copy_out(script);
    } else if (script->kind == ROWS && script->count > SMALL_RESULT) {
        stream_rows(script);
    } else if (script->kind == ROWS) {
        for (long i = 0; i < script->count; i++)
            put_row(script->a, script->b);
        put_completion("SELECT 0");
    } else {
        put_row(2, 4);
        session.receipt ? complete_with_receipt("SELECT") : put_completion("SELECT 1");
    }
}

static const char *after(const char *string)
{
    return string + strlen(string) + 1;
}

static void describe(const char *body)
{
    const Script *script = body[0] == 'S' ? statement_named(body + 1) : &session.portal;

    if (body[0] == 'S')
        describe_parameters(script);
    describe_rows(script);
}

static void finish_copy(void)
{
    complete_with_receipt("COPY");
    if (session.copy == SIMPLE_COPY)
        ready();
    session.copy = NOT_COPYING;
}

static void answer(char type, const char *body)
{
    switch (type) {
    case 'Q':
        simple_query(script_of(body));
        break;
    case 'P':
        *statement_named(body) = script_of(after(body));
        put_message('1', "", 0);
        break;
    case 'B':
        session.portal = *statement_named(after(body));
        put_message('2', "", 0);
        break;
    case 'C':
        put_message('3', "", 0);
        break;
    case 'D':
        describe(body);
        break;
    case 'E':
        execute(&session.portal);
        break;
    case 'S':
        if (session.copy == NOT_COPYING)
            ready();
        break;
    case 'c':
        finish_copy();
        break;
    }
}

static bool serve_message(void)
{
    const char *message = peek(HEADER);
    if (!message || message[0] == 'X')
        return false;

    char type = message[0];
    size_t length = integer_at(message + 1) - 4;
    bool is_payload = type == 'd' || (type == 'B' && length > LARGE_BIND);
    if (type != 'd') {
        if (!(message = peek(HEADER + (is_payload ? LARGE_BIND : length))))
            return false;
        answer(type, message + HEADER);
    }
    return skip(HEADER, false) && skip(length, is_payload);
}

#define PUT_PARAMETER(name, value) put_message('S', name "\0" value, sizeof(name "\0" value))

static bool start_up(SSL_CTX *context)
{
    for (const char *packet; (packet = peek(8));) {
        uint32_t code = integer_at(packet + 4);

        if (!skip(integer_at(packet), false))
            break;
        if (code == SSL_REQUEST) {
            put("S", 1);
            if (!start_tls(context))
                break;
        } else if (code == GSS_REQUEST) {
            put("N", 1);
        } else {
            put_message('R', "\0\0\0", 4);
            PUT_PARAMETER("server_version", "18.0");
            PUT_PARAMETER("client_encoding", "UTF8");
            PUT_PARAMETER("standard_conforming_strings", "on");
            put_message('K', "\0\0\0\1\0\0\0\1", 8);
            ready();
            return true;
        }
    }
    return false;
}

bool serve(SSL_CTX *context)
{
    memset(&session, 0, sizeof session);
    for (bool open = start_up(context); open && !session.parked;)
        open = serve_message();
    flush();
    return session.parked;
}
