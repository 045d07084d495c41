/* Fortified headers would define some of these functions themselves. */
#undef _FORTIFY_SOURCE

#include "socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int watched = -1;
static Hooks hooks;

void intercept(int fd, Hooks new_hooks)
{
    watched = fd;
    hooks = new_hooks;
}

ssize_t real_write(int fd, const struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = (struct iovec *) parts, .msg_iovlen = count};

    return syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
}

ssize_t real_read(int fd, void *buffer, size_t size)
{
    return recvfrom(fd, buffer, size, 0, NULL, NULL);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (fd == watched && hooks.write)
        return hooks.write(fd, message->msg_iov, message->msg_iovlen);
    return syscall(SYS_sendmsg, fd, message, flags);
}

ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    struct iovec part = {(void *) buffer, size};

    return sendmsg(fd, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    if (fd == watched && hooks.write)
        return hooks.write(fd, parts, count);
    return syscall(SYS_writev, fd, parts, count);
}

ssize_t write(int fd, const void *buffer, size_t size)
{
    return writev(fd, &(struct iovec){(void *) buffer, size}, 1);
}

ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    if (fd == watched && hooks.read)
        return hooks.read(buffer, size);
    return recvfrom(fd, buffer, size, flags, NULL, NULL);
}

/* Some versions of glibc declare the array write-only. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};

    if (count != 1 || fds->fd != watched || !hooks.poll)
        return ppoll(fds, count, timeout < 0 ? NULL : &limit, NULL);

    int ready = hooks.poll(fds->events, timeout);
    if (ready < 0)
        return -1;
    fds->revents = ready;
    return ready != 0;
}
