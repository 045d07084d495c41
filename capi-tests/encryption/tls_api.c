/* The functions about TLS, and what an application that uses OpenSSL itself can rely on. */

#include "support/test.h"

#include <poll.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

static void print_attributes(PGconn *conn)
{
    for (const char *const *name = PQsslAttributeNames(conn); *name; name++)
        print_string(*name, PQsslAttribute(conn, *name));
    CHECK_STR(PQsslAttribute(conn, "Library"), NULL);
}

static void without_a_connection(void)
{
    PQinitSSL(0);
    PQinitOpenSSL(0, 1);
    CHECK_INT(PQsslInUse(NULL), 0);
    CHECK(PQgetssl(NULL) == NULL);
    CHECK(PQsslStruct(NULL, "OpenSSL") == NULL);
    CHECK_STR(PQsslAttribute(NULL, "library"), "OpenSSL");
    CHECK_STR(PQsslAttribute(NULL, "cipher"), NULL);
    print_attributes(NULL);
}

static void in_the_clear(void)
{
    PGconn *conn = connect_with("sslmode=disable");

    CHECK_INT(PQsslInUse(conn), 0);
    CHECK(PQgetssl(conn) == NULL);
    CHECK(PQsslStruct(conn, "OpenSSL") == NULL);
    CHECK_STR(PQsslAttributeNames(conn)[0], NULL);
    CHECK_STR(PQsslAttribute(conn, "library"), NULL);
    PQfinish(conn);
}

static void check_encrypted(PGconn *conn)
{
    PGresult *seen = PQexec(conn, "SELECT version, cipher, bits FROM pg_stat_ssl"
                                  " WHERE pid = pg_backend_pid()");
    SSL *ssl = PQsslStruct(conn, "OpenSSL");
    char name[32];

    CHECK_INT(PQsslInUse(conn), 1);
    CHECK_STR(PQsslAttribute(conn, "protocol"), PQgetvalue(seen, 0, 0));
    CHECK_STR(PQsslAttribute(conn, "cipher"), PQgetvalue(seen, 0, 1));
    CHECK_STR(PQsslAttribute(conn, "key_bits"), PQgetvalue(seen, 0, 2));
    CHECK(ssl != NULL && ssl == PQgetssl(conn));
    CHECK(PQsslStruct(conn, "openssl") == NULL);
    X509_NAME_oneline(X509_get_subject_name(SSL_get0_peer_certificate(ssl)), name, sizeof name);
    CHECK_STR(name, "/CN=server");
    SHOW_INT(SSL_get_verify_result(ssl));
    SHOW_INT(SSL_get_options(ssl) & SSL_OP_NO_COMPRESSION);
    print_attributes(conn);
    PQclear(seen);
}

static void encrypted(void)
{
    const char *options[] = {"", "sslrootcert=root.crt", "ssl_max_protocol_version=TLSv1.2",
                             "sslcompression=1"};

    for (size_t i = 0; i < LENGTH(options); i++) {
        PGconn *conn = connect_with(options[i]);
        check_encrypted(conn);
        PQreset(conn);
        check_encrypted(conn);
        PQfinish(conn);
    }
}

static void polling(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;
    int socket = PQsocket(conn);
    bool was_negotiating = false;

    while (next != PGRES_POLLING_OK) {
        CHECK(next != PGRES_POLLING_FAILED);
        CHECK_INT(PQsocket(conn), socket);
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = PQconnectPoll(conn);
        was_negotiating |= PQstatus(conn) == CONNECTION_SSL_STARTUP;
    }
    CHECK(was_negotiating);
    check_encrypted(conn);
    PQfinish(conn);
}

static void traced(void)
{
    PGconn *conn = connect_to_server();

    start_trace(conn);
    PQreset(conn);
    CHECK_INT(PQsslInUse(conn), 1);
    PQfinish(conn);
}

static void error_queue(void)
{
    /* An error that the application left behind is not taken for the connection's. */
    ERR_raise(ERR_LIB_USER, 1);
    PGconn *conn = connect_with("sslrootcert=root.crt sslcrl=absent.crl");
    CHECK_INT(ERR_peek_error(), 0);
    ERR_raise(ERR_LIB_USER, 1);
    EXEC(conn, "SELECT repeat('x', 1000000)");
    CHECK_INT(ERR_peek_error(), 0);
    PQfinish(conn);
    CHECK_INT(ERR_peek_error(), 0);
}

/* The strings outlive the session, and the SSL lasts until the loss is noticed. */
static void lent_pointers(void)
{
    PGconn *conn = connect_to_server(), *killer = connect_to_server();
    const char *const *names = PQsslAttributeNames(conn);
    const char *lent[8];
    char *copies[LENGTH(lent)], *terminate;
    SSL *ssl = PQgetssl(conn);

    for (int i = 0; names[i]; i++)
        copies[i] = strdup(lent[i] = PQsslAttribute(conn, names[i]));
    CHECK(asprintf(&terminate, "SELECT pg_terminate_backend(%d)", PQbackendPID(conn)) > 0);
    EXEC(killer, terminate);
    while (PQstatus(conn) == CONNECTION_OK) {
        CHECK(PQgetssl(conn) == ssl && SSL_get0_peer_certificate(ssl));
        wait_for_socket(conn, POLLIN);
        PQconsumeInput(conn);
    }
    CHECK(PQgetssl(conn) == NULL);
    PQfinish(conn);
    for (int i = 0; names[i]; i++) {
        CHECK_STR(lent[i], copies[i]);
        free(copies[i]);
    }
    free(terminate);
    PQfinish(killer);
}

static void cancel(void)
{
    PGconn *conn = connect_to_server();
    PGconn *observer = connect_to_server();
    PGcancelConn *request = PQcancelCreate(conn);

    for (int round = 0; round < 2; round++) {
        CHECK(PQsendQuery(conn, "SELECT pg_sleep(100)"));
        wait_for_backend(conn, "PgSleep", observer);
        CHECK_INT(PQcancelBlocking(request), 1);
        CHECK_STR(PQcancelErrorMessage(request), "");
        print_and_clear(CHECK_STATUS(PQgetResult(conn), PGRES_FATAL_ERROR));
        CHECK(PQgetResult(conn) == NULL);
        PQcancelReset(request);
    }
    /* The request verifies the server as the connection did. */
    CHECK_INT(rename("root.crt", "aside.crt"), 0);
    CHECK_INT(PQcancelBlocking(request), 0);
    CHECK_CONTAINS(PQcancelErrorMessage(request), "\"root.crt\" does not exist");
    CHECK_INT(rename("aside.crt", "root.crt"), 0);
    PQcancelFinish(request);
    PQfinish(observer);
    PQfinish(conn);
}

static const char *passphrase;
static int hook_calls;

static int hook(char *buffer, int size, PGconn *conn)
{
    if (hook_calls++ == 0)
        printf("asked by %s at %s for %d bytes, status %d, TLS %d\n", PQuser(conn), PQhost(conn),
               size, PQstatus(conn), PQsslInUse(conn));
    return passphrase ? snprintf(buffer, size, "%s", passphrase) : -1;
}

static ConnStatusType status_with(const char *options)
{
    char *conninfo;

    CHECK(asprintf(&conninfo, "%s user=by_cert sslcert=client.crt %s", test_conninfo(), options) > 0);
    PGconn *conn = PQconnectdb(conninfo);
    ConnStatusType status = PQstatus(conn);
    SHOW_STR(PQerrorMessage(conn));
    PQfinish(conn);
    free(conninfo);
    return status;
}

static void key_pass_hook(void)
{
    CHECK(PQgetSSLKeyPassHook_OpenSSL() == NULL);
    PQsetSSLKeyPassHook_OpenSSL(hook);
    CHECK(PQgetSSLKeyPassHook_OpenSSL() == hook);

    CHECK_INT(status_with("sslkey=client.key"), CONNECTION_OK);
    CHECK_INT(hook_calls, 0);
    passphrase = "secret";
    CHECK_INT(status_with("sslkey=locked.key sslpassword=overruled"), CONNECTION_OK);
    CHECK_INT(hook_calls, 1);
    passphrase = "wrong";
    CHECK_INT(status_with("sslkey=locked.key sslpassword=secret"), CONNECTION_BAD);
    passphrase = NULL;
    CHECK_INT(status_with("sslkey=locked.key"), CONNECTION_BAD);

    PQsetSSLKeyPassHook_OpenSSL(PQdefaultSSLKeyPassHook_OpenSSL);
    CHECK_INT(status_with("sslkey=locked.key sslpassword=secret"), CONNECTION_OK);
    CHECK_INT(status_with("sslkey=locked.key"), CONNECTION_BAD);
    PQsetSSLKeyPassHook_OpenSSL(NULL);
    CHECK(PQgetSSLKeyPassHook_OpenSSL() == NULL);
}

static void default_key_pass_hook(void)
{
    PGconn *conn = connect_with("sslpassword=secret");
    char buffer[8] = "x";

    CHECK_INT(PQdefaultSSLKeyPassHook_OpenSSL(buffer, sizeof buffer, NULL), 0);
    CHECK_STR(buffer, "");
    CHECK_INT(PQdefaultSSLKeyPassHook_OpenSSL(buffer, 7, conn), 6);
    CHECK_STR(buffer, "secret");
    CHECK_INT(PQdefaultSSLKeyPassHook_OpenSSL(buffer, 6, conn), 5);
    CHECK_STR(buffer, "secre");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(without_a_connection), SCENARIO(in_the_clear), SCENARIO(encrypted),
          SCENARIO(polling), SCENARIO(traced), SCENARIO(error_queue), SCENARIO(cancel),
          SCENARIO(lent_pointers), SCENARIO(key_pass_hook), SCENARIO(default_key_pass_hook))
