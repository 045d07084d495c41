/*
 * delay PORT MICROSECONDS
 *
 * A proxy for the loopback server at PORT that makes each round trip that much longer. It prints
 * its own port. Only replies are held back, so that a round trip costs one timer. Like a long
 * wire, it delays each byte alike, however many are on their way.
 */

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_SIZE = 32 * 1024, CHUNKS = 512, NANOSECONDS = 1000000000 };

typedef struct {
    int64_t due;
    ssize_t size;
    char bytes[CHUNK_SIZE];
} Chunk;

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NANOSECONDS + time.tv_nsec;
}

static void pass_requests(int client, int server)
{
    char bytes[CHUNK_SIZE];

    for (ssize_t size; (size = read(client, bytes, sizeof bytes)) > 0;) {
        if (write(server, bytes, size) != size)
            break;
    }
    shutdown(server, SHUT_WR);
}

static void pass_replies(int server, int client, int64_t delay)
{
    static Chunk ring[CHUNKS];
    size_t first = 0, held = 0;

    for (bool is_open = true; is_open || held > 0;) {
        int64_t wait = held > 0 ? ring[first].due - now() : 0;
        struct timespec timeout = {wait / NANOSECONDS, wait % NANOSECONDS};
        struct pollfd input = {is_open && held < CHUNKS ? server : -1, POLLIN, 0};

        if (held > 0 && wait <= 0) {
            if (write(client, ring[first].bytes, ring[first].size) != ring[first].size)
                break;
            /* An empty ring starts over, so that short exchanges touch no new memory. */
            first = --held > 0 ? (first + 1) % CHUNKS : 0;
        } else if (ppoll(&input, 1, held > 0 ? &timeout : NULL, NULL) > 0) {
            Chunk *chunk = &ring[(first + held) % CHUNKS];

            chunk->size = read(server, chunk->bytes, CHUNK_SIZE);
            chunk->due = now() + delay;
            is_open = chunk->size > 0;
            held += is_open;
        }
    }
    shutdown(client, SHUT_RDWR);
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* Each direction has a process, so that a blocked write never holds up the other. */
static void serve(int client, int port, int64_t delay)
{
    struct sockaddr_in address = loopback(port);
    int server = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    if (connect(server, (struct sockaddr *) &address, sizeof address) < 0)
        err(1, "connect");
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0)
        pass_requests(client, server);
    else
        pass_replies(server, client, delay);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (argc != 3)
        errx(2, "usage: delay PORT MICROSECONDS");
    if (bind(listener, (struct sockaddr *) &address, size) < 0 || listen(listener, 64) < 0 ||
        getsockname(listener, (struct sockaddr *) &address, &size) < 0)
        err(1, "listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);

    /* By default a timer may fire 50 microseconds late. */
    prctl(PR_SET_TIMERSLACK, 1);
    signal(SIGCHLD, SIG_IGN);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        if (fork() == 0) {
            close(listener);
            serve(client, atoi(argv[1]), INT64_C(1000) * atoi(argv[2]));
            return 0;
        }
    }
    err(1, "accept");
}
