/* Stands between the library and one socket, by defining libc's socket calls in the program. */

#ifndef INTERCEPT_SOCKET_H
#define INTERCEPT_SOCKET_H

#include <sys/types.h>
#include <sys/uio.h>

/* Each hook answers like the system call. NULL leaves that call alone. */
typedef struct {
    /* For send(), sendmsg(), write() and writev(). */
    ssize_t (*write)(int fd, const struct iovec *parts, size_t count);
    /* For recv(). */
    ssize_t (*read)(void *buffer, size_t size);
    /* For poll() on this socket alone. Returns the events that are ready, or -1. */
    int (*poll)(int events, int timeout);
} Hooks;

void intercept(int fd, Hooks hooks);

ssize_t real_write(int fd, const struct iovec *parts, size_t count);
ssize_t real_read(int fd, void *buffer, size_t size);

#endif
