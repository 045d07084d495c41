/*
 * Preloaded, this writes "~" to standard output for each round trip over TCP. A round trip is a
 * connect, or a wait for input after something was sent.
 *
 * The count does not depend on timing, because the server seems far away: after a send, no input
 * can be seen until the program has waited for it. Preload libpq too. PHP loads its extensions'
 * libraries with RTLD_DEEPBIND, which would pass over these functions.
 */

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function)) dlsym(RTLD_NEXT, #function))

enum { MOST_FILES = 1024 };

static _Atomic enum { NOT_TCP, ANSWERED, UNANSWERED } states[MOST_FILES];

static bool is_unanswered(int fd)
{
    return fd >= 0 && fd < MOST_FILES && states[fd] == UNANSWERED;
}

static void note_sending(int fd)
{
    if (fd >= 0 && fd < MOST_FILES && states[fd] == ANSWERED)
        states[fd] = UNANSWERED;
}

static void count_round_trip(int fd)
{
    if (fd >= MOST_FILES || REAL(write)(STDOUT_FILENO, "~", 1) != 1)
        abort();
    states[fd] = ANSWERED;
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    if (address.__sockaddr__->sa_family == AF_INET)
        count_round_trip(fd);
    return REAL(connect)(fd, address, size);
}

int close(int fd)
{
    if (fd >= 0 && fd < MOST_FILES)
        states[fd] = NOT_TCP;
    return REAL(close)(fd);
}

ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    note_sending(fd);
    return REAL(send)(fd, buffer, size, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    note_sending(fd);
    return REAL(sendmsg)(fd, message, flags);
}

ssize_t write(int fd, const void *buffer, size_t size)
{
    note_sending(fd);
    return REAL(write)(fd, buffer, size);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    note_sending(fd);
    return REAL(writev)(fd, parts, count);
}

ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    if (is_unanswered(fd)) {
        errno = EAGAIN;
        return -1;
    }
    return REAL(recv)(fd, buffer, size, flags);
}

int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    bool may_sleep = !timeout || timeout->tv_sec || timeout->tv_nsec;
    struct pollfd asked[count + 1];

    for (nfds_t i = 0; i < count; i++) {
        asked[i] = files[i];
        if (!is_unanswered(files[i].fd) || !(files[i].events & POLLIN))
            continue;
        if (may_sleep && !(files[i].events & POLLOUT))
            count_round_trip(files[i].fd);
        else
            asked[i].events &= ~POLLIN;
    }

    int ready = REAL(ppoll)(asked, count, timeout, mask);
    for (nfds_t i = 0; i < count; i++)
        files[i].revents = asked[i].revents;
    return ready;
}

int poll(struct pollfd *files, nfds_t count, int milliseconds)
{
    struct timespec timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

    return ppoll(files, count, milliseconds < 0 ? NULL : &timeout, NULL);
}
