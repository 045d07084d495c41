/*
 * Usage: syscall_filter PROGRAM [ARGUMENT]...
 * Runs a program as systemd's SystemCallFilter does: any other call than those in allowed.h kills
 * it with SIGSYS. tests/support/syscall_filter.py writes that header.
 */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(number) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),

static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
#if __has_include("allowed.h")
#include "allowed.h"
#endif
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
};

int main(int argc, char **argv)
{
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};

    /* Root can do without the promise, which would disarm a test's set-user-ID program. */
    if (argc > 1 && (geteuid() == 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        && (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0))
        execvp(argv[1], argv + 1);
    perror("syscall_filter");
    return 125;
}
