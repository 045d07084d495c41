/*
 * Traffic goes on while the peer changes keys. PostgreSQL never does that, but a proxy may, so a
 * child process ends TLS in front of a real server and asks for new keys again and again.
 *
 * The arguments are the server's port, "KeyUpdate" or "renegotiation", and "blocking" or not.
 */

#include "support/test.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/ssl.h>

/* A value is larger than the sockets' buffers, so the client is still writing when asked. */
enum { VALUE = 8 << 20, BYTES_PER_KEY = 500000, ROUNDS = 2 };

static bool renegotiates;
static int answers;

static void count_answer(int is_sent, int version, int type, const void *message, size_t length,
                         SSL *ssl, void *unused)
{
    int answer = renegotiates ? SSL3_MT_CLIENT_HELLO : SSL3_MT_KEY_UPDATE;

    (void) version, (void) ssl, (void) unused;
    answers += !is_sent && type == SSL3_RT_HANDSHAKE && length && *(uint8_t *) message == answer;
}

static SSL *accept_tls(int listener)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    int client = accept(listener, NULL, NULL);
    char request[8];

    CHECK_INT(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    CHECK_INT(recv(client, request, sizeof request, MSG_WAITALL), sizeof request);
    CHECK_INT(write(client, "S", 1), 1);
    CHECK(SSL_CTX_use_certificate_chain_file(context, "server.crt"));
    CHECK(SSL_CTX_use_PrivateKey_file(context, "server.key", SSL_FILETYPE_PEM));
    CHECK(SSL_CTX_set_max_proto_version(context, renegotiates ? TLS1_2_VERSION : TLS1_3_VERSION));
    SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
    SSL *ssl = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(SSL_set_fd(ssl, client));
    CHECK_INT(SSL_accept(ssl), 1);
    SSL_set_msg_callback(ssl, count_answer);
    return ssl;
}

static void ask_for_new_keys(SSL *ssl)
{
    CHECK(renegotiates ? SSL_renegotiate(ssl) : SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED));
    CHECK_INT(SSL_do_handshake(ssl), 1);
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

/* Counts only the bytes that go one way. */
static void relay(SSL *ssl, bool counts_uploads)
{
    struct sockaddr_in address = loopback(number_argument(0));
    int server = socket(AF_INET, SOCK_STREAM, 0), since_last_key = 0, length;
    char buffer[16384];

    CHECK_INT(connect(server, (struct sockaddr *) &address, sizeof address), 0);
    for (;;) {
        /* An OpenSSL client accepts no data in the middle of a renegotiation. */
        bool is_quiet = SSL_renegotiate_pending(ssl);
        struct pollfd ends[] = {{SSL_get_fd(ssl), POLLIN, 0}, {is_quiet ? -1 : server, POLLIN, 0}};

        CHECK(poll(ends, 2, -1) > 0);
        if (ends[0].revents) {
            length = SSL_read(ssl, buffer, sizeof buffer);
            if (SSL_get_error(ssl, length) == SSL_ERROR_WANT_READ)
                continue;
            if (length <= 0)
                break;
            CHECK_INT(write(server, buffer, length), length);
            since_last_key += counts_uploads ? length : 0;
        } else {
            if ((length = read(server, buffer, sizeof buffer)) <= 0)
                break;
            CHECK_INT(SSL_write(ssl, buffer, length), length);
            since_last_key += counts_uploads ? 0 : length;
        }
        if (since_last_key >= BYTES_PER_KEY && !SSL_renegotiate_pending(ssl)) {
            ask_for_new_keys(ssl);
            since_last_key = 0;
        }
    }
    SSL_free(ssl);
    CHECK(answers >= ROUNDS);
}

static PGconn *connect_through_relay(bool counts_uploads)
{
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    char options[64];

    renegotiates = strcmp(argument(1), "renegotiation") == 0;
    CHECK_INT(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){128 << 10}, sizeof(int)), 0);
    CHECK_INT(bind(listener, (struct sockaddr *) &address, size), 0);
    CHECK_INT(getsockname(listener, (struct sockaddr *) &address, &size), 0);
    CHECK_INT(listen(listener, 1), 0);
    if (fork() == 0) {
        relay(accept_tls(listener), counts_uploads);
        exit(0);
    }
    close(listener);
    snprintf(options, sizeof options, "port=%d sslmode=require", ntohs(address.sin_port));
    PGconn *conn = connect_with(options);
    CHECK_INT(PQsetnonblocking(conn, strcmp(argument(2), "blocking") != 0), 0);
    return conn;
}

static void check_answer(PGconn *conn, const char *query, const char *parameter,
                         const char *expected)
{
    CHECK(PQsendQueryParams(conn, query, parameter != NULL, NULL, &parameter, NULL, NULL, 0));
    while (PQisnonblocking(conn) && PQisBusy(conn)) {
        int has_unsent = PQflush(conn);

        CHECK(has_unsent >= 0);
        if (has_unsent || PQisBusy(conn))
            wait_for_socket(conn, has_unsent ? POLLIN | POLLOUT : POLLIN);
        if (!PQconsumeInput(conn))
            FAIL("%s", PQerrorMessage(conn));
    }
    PGresult *result = CHECK_STATUS(PQgetResult(conn), PGRES_TUPLES_OK);
    CHECK(strcmp(PQgetvalue(result, 0, 0), expected) == 0);
    PQclear(result);
    CHECK(PQgetResult(conn) == NULL);
}

static void transfer(bool is_upload)
{
    PGconn *conn = connect_through_relay(is_upload);
    static char value[VALUE + 1];
    char query[80];
    int status;

    for (int i = 0; i < VALUE; i++)
        value[i] = '0' + i % 8;
    snprintf(query, sizeof query, "SELECT repeat('01234567', %d)%s", VALUE / 8,
             is_upload ? " = $1" : "");
    for (int round = 0; round < ROUNDS; round++)
        check_answer(conn, query, is_upload ? value : NULL, is_upload ? "t" : value);
    /* The answer to a KeyUpdate leaves with the client's next write. */
    check_answer(conn, "SELECT 1", NULL, "1");
    PQfinish(conn);
    CHECK(wait(&status) > 0);
    CHECK_INT(status, 0);
}

static void while_reading(void)
{
    transfer(false);
}

static void while_writing(void)
{
    transfer(true);
}

SCENARIOS(SCENARIO(while_reading), SCENARIO(while_writing))
