/* Connects, and prints the length of each comparison made through OpenSSL's constant-time one. */

#include "support/test.h"

int CRYPTO_memcmp(const void *left, const void *right, size_t length)
{
    printf("%zu\n", length);
    return memcmp(left, right, length);
}

int main(void)
{
    PQfinish(connect_to_server());
    return 0;
}
