/* Calls second.rs before main. */

#include <stdbool.h>
#include <stdlib.h>

bool second_catches_its_panic(void);

__attribute__((constructor)) static void call_second(void)
{
    if (!second_catches_its_panic())
        abort();
}
