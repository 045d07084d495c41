#include "measure.h"
#include "support/test.h"

enum { WORDS = 128 * 1024 / sizeof(uintptr_t) };

static const uintptr_t PAINT = (uintptr_t) 0xA5C3A5C3A5C3A5C3u;
static uintptr_t lowest;

void paint_stack(void)
{
    volatile uintptr_t area[WORDS];

    for (size_t i = 0; i < WORDS; i++)
        area[i] = PAINT;
    lowest = (uintptr_t) area;
}

void report_stack(const char *call)
{
    const volatile uintptr_t *area = (const volatile uintptr_t *) lowest;
    size_t untouched = 0;

    while (untouched < WORDS && area[untouched] == PAINT)
        untouched++;
    CHECK(untouched > 0);
    printf("%.*s %zu\n", (int) strcspn(call, "("), call, (WORDS - untouched) * sizeof PAINT);
}
