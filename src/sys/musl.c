/* The system call that older releases of musl, such as 1.2.3, have no function for. */

#include <sys/syscall.h>
#include <sys/types.h>

struct iovec;
long syscall(long number, ...);

__attribute__((visibility("hidden"))) ssize_t pwritev2(int fd, const struct iovec *parts, int count,
                                                       off_t offset, int flags)
{
    return syscall(SYS_pwritev2, (long) fd, parts, (long) count, (long) offset,
                   (long) (offset >> 32), (long) flags);
}
