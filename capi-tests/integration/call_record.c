/* Calls one function and only mentions others, to test the record of what the tests call. */

#include "support/test.h"

int (*volatile address_only)(void) = PQenv2encoding;

int main(int argc, char **argv)
{
    if (argc > 1)
        PQfinish(PQconnectdb(argv[1]));
    CHECK_INT(PQisthreadsafe(), 1);
    return 0;
}
