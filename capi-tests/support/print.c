#include "test.h"

void print_quoted(const void *bytes, size_t length)
{
    if (!bytes) {
        fputs("NULL", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *byte = bytes; length > 0; byte++, length--) {
        if (*byte == '\n')
            fputs("\\n", stdout);
        else if (*byte == '"' || *byte == '\\')
            printf("\\%c", *byte);
        else if (*byte < ' ' || *byte > '~')
            printf("\\x%02x", *byte);
        else
            putchar(*byte);
    }
    putchar('"');
}

void print_bytes(const char *label, const void *bytes, size_t length)
{
    printf("%s: ", label);
    print_quoted(bytes, length);
    putchar('\n');
}

void print_string(const char *label, const char *text)
{
    print_bytes(label, text, text ? strlen(text) : 0);
}
