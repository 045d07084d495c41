/* The portable library, in a process that uses another OpenSSL. */

#include "support/test.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static void own_openssl_is_withheld(void)
{
    PGconn *conn = connect_to_server();

    CHECK_INT(PQsslInUse(conn), 1);
    CHECK_STR(PQsslAttribute(conn, "protocol"), "TLSv1.3");
    CHECK(PQsslStruct(conn, "OpenSSL") == NULL);
    CHECK(PQgetssl(conn) == NULL);
    PQfinish(conn);
}

/* A shared OpenSSL would lose the program's error, and would be of no use after its clean-up. */
static void the_programs_openssl_is_apart(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    CHECK_INT(SSL_CTX_use_certificate_chain_file(context, "absent"), 0);
    unsigned long error = ERR_peek_error();
    CHECK(error != 0);
    PQinitOpenSSL(0, 0);
    own_openssl_is_withheld();
    CHECK(ERR_peek_error() == error);

    SSL_CTX_free(context);
    OPENSSL_cleanup();
    own_openssl_is_withheld();
}

static void environment_is_unchanged(void)
{
    PQfinish(connect_to_server());
    CHECK_STR(getenv("SSL_CERT_FILE"), NULL);
    CHECK_STR(getenv("SSL_CERT_DIR"), NULL);
}

SCENARIOS(SCENARIO(own_openssl_is_withheld), SCENARIO(the_programs_openssl_is_apart),
          SCENARIO(environment_is_unchanged))
