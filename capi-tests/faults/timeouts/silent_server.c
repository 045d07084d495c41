#include "silent_server.h"

#include "support/test.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define CANCEL_CODE 80877102

/* The server writes a byte to it for each cancel request. */
static int to_program[2];

static void serve(int client)
{
    /* AuthenticationOk, BackendKeyData and ReadyForQuery. */
    static const char welcome[] = "R\0\0\0\10\0\0\0\0" "K\0\0\0\14\0\0\0\1" "1234" "Z\0\0\0\5I";
    uint32_t packet[200];

    CHECK(read(client, packet, sizeof packet) >= 8);
    if (ntohl(packet[1]) == CANCEL_CODE)
        CHECK(write(to_program[1], "", 1) == 1 && close(client) == 0);
    else
        CHECK_INT(write(client, welcome, sizeof welcome - 1), sizeof welcome - 1);
}

void start_silent_server(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char conninfo[100];

    CHECK(bind(listener, (struct sockaddr *) &address, length) == 0 && listen(listener, 100) == 0);
    CHECK_INT(getsockname(listener, (struct sockaddr *) &address, &length), 0);
    CHECK_INT(pipe(to_program), 0);
    if (fork() == 0) {
        struct pollfd events[] = {{listener, POLLIN, 0}, {to_program[1], 0, 0}};

        close(to_program[0]);
        while (poll(events, 2, -1) > 0 && !events[1].revents)
            serve(accept(listener, NULL, NULL));
        _exit(0);
    }
    close(listener);
    snprintf(conninfo, sizeof conninfo,
             "host=127.0.0.1 port=%d user=any sslmode=disable gssencmode=disable", ntohs(address.sin_port));
    setenv("TEST_CONNINFO", conninfo, 1);
}

void await_cancel_request(void)
{
    char byte;

    CHECK_INT(read(to_program[0], &byte, 1), 1);
}
