/* Logs in with OAuth. A scenario's arguments are those of install_hook(). */

#include "hook.h"
#include "support/heap.h"
#include "support/usage.h"

#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

static int descriptors_at_start;

static void set_up(void)
{
    install_hook(argument(0), argument(1));
    descriptors_at_start = count_descriptors();
}

static void report(PGconn *conn)
{
    CHECK_INT(PQconnectionUsedPassword(conn), 0);
    CHECK_INT(PQconnectionNeedsPassword(conn), 0);
    if (PQstatus(conn) != CONNECTION_OK) {
        printf("failed: %s", PQerrorMessage(conn));
        return;
    }
    CHECK_STR(PQerrorMessage(conn), "");
    CHECK_INT(open_requests, 0);
    CHECK_INT(count_descriptors(), descriptors_at_start + 1);
    PGresult *result = CHECK_STATUS(PQexec(conn, "SELECT system_user"), PGRES_TUPLES_OK);
    printf("logged in as %s\n", PQgetvalue(result, 0, 0));
    PQclear(result);
}

static void finish(PGconn *conn)
{
    PQfinish(conn);
    CHECK_INT(open_requests, 0);
    CHECK_INT(count_descriptors(), descriptors_at_start);
}

static int polls, waits_for_a_token;

/* Polls until the end, or until it has been told that many times to wait for a token. */
static void poll_for(PGconn *conn, int most_waits)
{
    PostgresPollingStatusType next = PGRES_POLLING_WRITING;

    for (polls = 0; next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING; polls++) {
        /* A descriptor that is always ready would get here. */
        CHECK(polls < 500);
        if (PQstatus(conn) == CONNECTION_AUTHENTICATING) {
            waits_for_a_token++;
            if (open_requests > 0 && !getenv("OXIPQ_ASYNC_CONNECT"))
                CHECK_INT(PQsocket(conn), flow_descriptor);
            if (--most_waits == 0)
                return;
        }
        wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        next = PQconnectPoll(conn);
    }
}

static void blocking(void)
{
    set_up();
    PGconn *conn = PQconnectdb(test_conninfo());
    report(conn);
    finish(conn);
}

/* Counts no descriptors: a name lookup that was given up keeps its own until it ends. */
static void failing(void)
{
    PGconn *conn = PQconnectdb(test_conninfo());
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    report(conn);
    PQfinish(conn);
}

static void polling(void)
{
    set_up();
    PGconn *conn = PQconnectStart(test_conninfo());
    poll_for(conn, -1);
    report(conn);
    finish(conn);
}

static void count_polls(void)
{
    PGconn *conn = PQconnectStart(test_conninfo());

    poll_for(conn, -1);
    CHECK_STR(PQerrorMessage(conn), "");
    char *(*curl_version)(void) =
        dlsym(dlopen("libcurl.so.4", RTLD_NOW | RTLD_NOLOAD), "curl_version");
    printf("%d %s\n", polls, curl_version());
    PQfinish(conn);
}

static void count_waits_for_a_token(void)
{
    set_up();
    PGconn *conn = PQconnectStart(test_conninfo());
    poll_for(conn, -1);
    printf("%d\n", waits_for_a_token);
    finish(conn);
}

static PGpromptOAuthDevice kept_prompt;

static int keep_prompt(PGauthData type, PGconn *conn, void *data)
{
    (void) conn;
    if (type == PQAUTHDATA_PROMPT_OAUTH_DEVICE)
        kept_prompt = *(PGpromptOAuthDevice *) data;
    return type == PQAUTHDATA_PROMPT_OAUTH_DEVICE;
}

/* An event loop may show the prompt once PQconnectPoll() has returned. */
static void prompt_shown_later(void)
{
    PQsetAuthDataHook(keep_prompt);
    PGconn *conn = PQconnectStart(test_conninfo());

    poll_for(conn, 1);
    while (!kept_prompt.user_code) {
        wait_for_socket(conn, POLLIN);
        CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
    }
    printf("%s %s %s\n", kept_prompt.verification_uri, kept_prompt.user_code,
           kept_prompt.verification_uri_complete);
    PQfinish(conn);
}

static void reset(void)
{
    set_up();
    PGconn *conn = PQconnectdb(test_conninfo());
    report(conn);
    PQreset(conn);
    report(conn);
    finish(conn);
}

static PGconn *stop_in_mid_flow(void)
{
    set_up();
    PGconn *conn = PQconnectStart(test_conninfo());
    poll_for(conn, 1);
    CHECK_INT(PQstatus(conn), CONNECTION_AUTHENTICATING);
    puts("stopped");
    return conn;
}

static void finish_in_mid_flow(void)
{
    finish(stop_in_mid_flow());
}

static void reset_in_mid_flow(void)
{
    PGconn *conn = stop_in_mid_flow();
    CHECK_INT(PQresetStart(conn), 1);
    CHECK_INT(open_requests, 0);
    poll_for(conn, -1);
    report(conn);
    finish(conn);
}

/* The issuer never answers, so a call that waited for it would never return. */
static void silent_issuer(void)
{
    PGconn *conn = stop_in_mid_flow();
    int descriptor = PQsocket(conn);

    for (int turn = 0; turn < 20; turn++) {
        poll(&(struct pollfd) {.fd = descriptor, .events = POLLIN}, 1, 5);
        CHECK_INT(PQconnectPoll(conn), PGRES_POLLING_READING);
        CHECK_INT(PQsocket(conn), descriptor);
    }
    finish(conn);
}

static void expect_token_on_heap(void)
{
    CHECK(is_on_heap(argument(1)));
}

static void token_is_wiped(void)
{
    set_up();
    after_cleanup = expect_token_on_heap;
    PGconn *conn = PQconnectdb(test_conninfo());
    CHECK(!is_on_heap(argument(1)));
    report(conn);
    finish(conn);
    CHECK(!is_on_heap(argument(1)));
}

static void setting_the_hook(void)
{
    CHECK(PQgetAuthDataHook() == PQdefaultAuthDataHook);
    install_hook("token", "nobody");
    CHECK(PQgetAuthDataHook() != PQdefaultAuthDataHook && PQgetAuthDataHook() != NULL);
    PQsetAuthDataHook(NULL);
    CHECK(PQgetAuthDataHook() == PQdefaultAuthDataHook);
    CHECK_INT(PQdefaultAuthDataHook(PQAUTHDATA_OAUTH_BEARER_TOKEN, NULL, NULL), 0);
    CHECK_INT(PQdefaultAuthDataHook((PGauthData) 99, NULL, NULL), 0);
    SHOW_INT(sizeof(PGoauthBearerRequest));
    SHOW_INT(sizeof(struct _PGpromptOAuthDevice));
}

SCENARIOS(SCENARIO(blocking), SCENARIO(failing), SCENARIO(polling), SCENARIO(reset),
          SCENARIO(finish_in_mid_flow), SCENARIO(reset_in_mid_flow), SCENARIO(silent_issuer),
          SCENARIO(token_is_wiped), SCENARIO(setting_the_hook), SCENARIO(count_polls),
          SCENARIO(prompt_shown_later), SCENARIO(count_waits_for_a_token))
