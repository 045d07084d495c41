/*
 * meter FILE COMMAND...
 *
 * Measures a program that cannot report on itself, and writes its elapsed seconds, CPU seconds
 * and peak memory in kB to FILE. Started straight from Python, it would inherit Python's peak.
 */

#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
    return time.tv_sec + time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: meter FILE COMMAND...");

    double start = now();
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }

    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0)
        err(1, "%s", argv[2]);
    double elapsed = now() - start, cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);

    FILE *file = fopen(argv[1], "w");
    if (!file)
        err(1, "%s", argv[1]);
    fprintf(file, "%.6f %.6f %ld\n", elapsed, cpu, usage.ru_maxrss);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
