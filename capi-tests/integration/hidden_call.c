/* Makes a system call outside systemd's @system-service, which its imports do not give away. */

#include <sys/syscall.h>
#include <unistd.h>

#include <libpq-fe.h>

int main(void)
{
    return !PQlibVersion() || syscall(SYS_mincore, NULL, 0, NULL) != 0;
}
