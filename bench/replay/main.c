/*
 * replay DIRECTORY
 *
 * Listens on a loopback port, which it prints, and on the Unix socket of that number in DIRECTORY.
 * TLS uses DIRECTORY/server.crt and DIRECTORY/server.key.
 */

#include "replay.h"

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/un.h>
#include <unistd.h>

static int listen_at(void *address, socklen_t size)
{
    int listener = socket(((struct sockaddr *) address)->sa_family, SOCK_STREAM, 0);

    if (bind(listener, address, size) || listen(listener, 64) ||
        getsockname(listener, address, &size))
        err(1, "cannot listen");
    return listener;
}

static SSL_CTX *tls_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (SSL_CTX_use_certificate_chain_file(context, "server.crt") != 1 ||
        SSL_CTX_use_PrivateKey_file(context, "server.key", SSL_FILETYPE_PEM) != 1)
        errx(1, "cannot read the certificate and its key");
    /* As PostgreSQL does. */
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static int accept_either(int tcp, int local)
{
    struct pollfd listeners[] = {{tcp, POLLIN, 0}, {local, POLLIN, 0}};

    if (poll(listeners, 2, -1) < 0)
        err(1, "poll");

    int peer = accept(listeners[0].revents ? tcp : local, NULL, NULL);
    if (peer < 0)
        err(1, "accept");
    if (listeners[0].revents)
        setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return peer;
}

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]))
        errx(2, "usage: replay DIRECTORY");
    signal(SIGPIPE, SIG_IGN);
    make_pattern();

    SSL_CTX *context = tls_context();
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int tcp = listen_at(&loopback, sizeof loopback), port = ntohs(loopback.sin_port);
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    snprintf(path.sun_path, sizeof path.sun_path, ".s.PGSQL.%d", port);
    int local = listen_at(&path, sizeof path);
    printf("%d\n", port);
    fflush(stdout);

    for (;;) {
        int peer = accept_either(tcp, local);

        open_stream(peer);
        bool parked = serve(context);
        close_stream();
        /* The end of a connection is also the end of those parked before it. */
        if (!parked)
            closefrom(local + 1);
    }
}
