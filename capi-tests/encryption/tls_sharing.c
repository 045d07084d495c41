/* Prints what two connections have in common inside OpenSSL, which shows the caches at work. */

#include "support/test.h"

#include <openssl/ssl.h>

static X509_STORE *roots_of(SSL *ssl)
{
    X509_STORE *store = NULL;

    CHECK_INT(SSL_get0_verify_cert_store(ssl, &store), 1);
    return store;
}

static X509 *root_of(SSL *ssl)
{
    STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);

    return sk_X509_value(chain, sk_X509_num(chain) - 1);
}

static void sharing(void)
{
    PGconn *first = connect_to_server(), *second = connect_to_server();
    SSL *one = PQgetssl(first), *other = PQgetssl(second);

    if (SSL_get_SSL_CTX(one) == SSL_get_SSL_CTX(other))
        puts("context");
    if (root_of(one) == root_of(other))
        puts("certificate");
    if (roots_of(one) == roots_of(other))
        puts("store");
    PQfinish(first);
    PQfinish(second);
}

SCENARIOS(SCENARIO(sharing))
