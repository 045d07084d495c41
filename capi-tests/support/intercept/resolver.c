/*
 * Takes the place of getaddrinfo(), so that no test asks a real name server.
 *
 *   loopback.test    127.0.0.1
 *   via-PORT.test    two addresses: 127.0.0.1 on PORT, then on the port that was asked for
 *   6.PORT-4.PORT.test
 *                    any such list: ::1 for each 6 and 127.0.0.1 for each 4, on those ports
 *   late.test        127.0.0.1, once a byte comes on standard input
 *   slow-N.test      127.0.0.1, after 0.3 seconds
 *   quick-N.test     127.0.0.1
 *   silent.test      never answers
 *
 * Numeric addresses work as ever, and no other name exists.
 */

#include "support/test.h"

#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

static int parse_address(const char *node, const char *service, struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};

    return real(node, service, &hints, found);
}

static bool parse_list(const char *node, struct addrinfo **found)
{
    char family, port[6];
    int length, count = 0;

    for (; sscanf(node, "%c.%5[0-9]%n", &family, port, &length) == 2; node += length + 1, count++) {
        const char *address = family == '6' ? "::1" : "127.0.0.1";

        if (!strchr("46", family) || !node[length] || parse_address(address, port, found) != 0)
            break;
        found = &(*found)->ai_next;
    }
    return count > 0;
}

int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    char port[6];

    if (hints->ai_flags & AI_NUMERICHOST)
        return parse_address(node, service, found);
    if (strcmp(node, "loopback.test") == 0)
        return parse_address("127.0.0.1", service, found);
    if (strcmp(node, "late.test") == 0 && read(STDIN_FILENO, port, 1) == 1)
        return parse_address("127.0.0.1", service, found);
    if (sscanf(node, "quick-%5[0-9].test", port) == 1)
        return parse_address("127.0.0.1", service, found);
    if (sscanf(node, "slow-%5[0-9].test", port) == 1 && usleep(300000) == 0)
        return parse_address("127.0.0.1", service, found);
    if (sscanf(node, "via-%5[0-9].test", port) == 1) {
        CHECK_INT(parse_address("127.0.0.1", port, found), 0);
        return parse_address("127.0.0.1", service, &(*found)->ai_next);
    }
    if (strstr(node, ".test") && parse_list(node, found))
        return 0;
    while (strcmp(node, "silent.test") == 0)
        pause();
    return parse_address(node, service, found);
}
