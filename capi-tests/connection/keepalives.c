/*
 * Prints the keepalive values of a connection's socket. It must run in a network namespace of its
 * own, where it first sets the sysctls that its arguments give as name=value.
 */

#include "support/test.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Only a new namespace has its loopback down, so this also guards the host's sysctls. */
static void raise_loopback(int fd)
{
    struct ifreq request = {.ifr_name = "lo"};

    CHECK_INT(ioctl(fd, SIOCGIFFLAGS, &request), 0);
    CHECK(!(request.ifr_flags & IFF_UP));
    request.ifr_flags |= IFF_UP;
    CHECK_INT(ioctl(fd, SIOCSIFFLAGS, &request), 0);
}

static void set_sysctl(const char *setting)
{
    const char *equals = strchr(setting, '=');
    char path[100];

    snprintf(path, sizeof path, "/proc/sys/net/ipv4/%.*s", (int) (equals - setting), setting);
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(equals + 1, file) >= 0);
    CHECK_INT(fclose(file), 0);
}

static int tcp_option(PGconn *conn, int name)
{
    int value;
    socklen_t length = sizeof value;

    CHECK_INT(getsockopt(PQsocket(conn), IPPROTO_TCP, name, &value, &length), 0);
    return value;
}

static void show(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(5432), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    raise_loopback(listener);
    for (int i = 0; i < argument_count(); i++)
        set_sysctl(argument(i));
    CHECK_INT(bind(listener, (struct sockaddr *) &address, sizeof address), 0);
    CHECK_INT(listen(listener, 1), 0);

    PGconn *conn = PQconnectStart(getenv("TEST_CONNINFO"));
    CHECK(PQstatus(conn) != CONNECTION_BAD);
    printf("%d %d %d\n", tcp_option(conn, TCP_KEEPIDLE), tcp_option(conn, TCP_KEEPINTVL),
           tcp_option(conn, TCP_KEEPCNT));
    PQfinish(conn);
}

SCENARIOS(SCENARIO(show))
