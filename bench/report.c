#include "report.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <time.h>

static double elapsed_at_start, cpu_at_start;
static long peak_at_start, kept_at_start;

static double seconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static long status_kb(const char *format)
{
    long kb = 0;
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");

    if (!status)
        err(1, "/proc/self/status");
    while (fgets(line, sizeof line, status))
        sscanf(line, format, &kb);
    fclose(status);
    return kb;
}

void start_measuring(void)
{
    peak_at_start = status_kb("VmHWM: %ld");
    kept_at_start = status_kb("VmRSS: %ld");
    elapsed_at_start = seconds(CLOCK_MONOTONIC);
    cpu_at_start = seconds(CLOCK_PROCESS_CPUTIME_ID);
}

void report(unsigned long checksum, const void *library_function)
{
    double elapsed = seconds(CLOCK_MONOTONIC) - elapsed_at_start;
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_at_start;
    long peak = status_kb("VmHWM: %ld") - peak_at_start;
    long kept = status_kb("VmRSS: %ld") - kept_at_start;
    Dl_info library;

    if (!dladdr(library_function, &library))
        errx(1, "no library is loaded");
    printf("%.9f %.9f %ld %ld %lu %s\n", elapsed, cpu, peak, kept, checksum, library.dli_fname);
}
