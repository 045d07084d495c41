#include "silent_server.h"

#include "support/test.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CANCEL_CODE 80877102
#define OPTIONS "user=any sslmode=disable gssencmode=disable"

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

static int listen_on_loopback(char conninfo[static 500])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(bind(listener, (struct sockaddr *) &address, length) == 0 && listen(listener, 100) == 0);
    CHECK_INT(getsockname(listener, (struct sockaddr *) &address, &length), 0);
    sprintf(conninfo, "host=127.0.0.1 port=%d " OPTIONS, ntohs(address.sin_port));
    return listener;
}

static int listen_here(char conninfo[static 500])
{
    struct sockaddr_un address = {AF_UNIX, ".s.PGSQL.1"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);

    CHECK(bind(listener, (struct sockaddr *) &address, sizeof address) == 0 && listen(listener, 100) == 0);
    strcpy(conninfo, "host=/proc/self/cwd port=1 " OPTIONS);
    return listener;
}

void start_silent_server(bool uses_tcp)
{
    char conninfo[500];
    int listener = uses_tcp ? listen_on_loopback(conninfo) : listen_here(conninfo);

    CHECK_INT(pipe(to_program), 0);
    if (fork() == 0) {
        struct pollfd events[] = {{listener, POLLIN, 0}, {to_program[1], 0, 0}};

        close(to_program[0]);
        while (poll(events, 2, -1) > 0 && !events[1].revents)
            serve(accept(listener, NULL, NULL));
        _exit(0);
    }
    close(listener);
    setenv("TEST_CONNINFO", conninfo, 1);
}

void await_cancel_request(void)
{
    char byte;

    CHECK_INT(read(to_program[0], &byte, 1), 1);
}
