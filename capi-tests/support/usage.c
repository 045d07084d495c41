#include "usage.h"

#include "test.h"

#include <dirent.h>
#include <malloc.h>

static long status_field(const char *format)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kilobytes = -1;

    CHECK(status);
    while (fgets(line, sizeof line, status))
        sscanf(line, format, &kilobytes);
    fclose(status);
    CHECK(kilobytes >= 0);
    return kilobytes * 1024;
}

Usage current_usage(void)
{
    struct mallinfo2 heap = mallinfo2();

    return (Usage){heap.uordblks + heap.hblkhd, status_field("RssAnon: %ld")};
}

void print_growth(Usage before)
{
    Usage now = current_usage();

    printf("%ld %ld\n", now.heap - before.heap, now.resident - before.resident);
}

long peak_resident(void)
{
    return status_field("VmHWM: %ld");
}

long address_space(void)
{
    return status_field("VmSize: %ld");
}

int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}
