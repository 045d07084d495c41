#include "hook.h"

#include "support/test.h"

#include <sys/timerfd.h>
#include <unistd.h>

int open_requests;
int flow_descriptor = -1;
void (*after_cleanup)(void);

static const char *behaviour;
static const char *owner;
static PQauthDataHook_type previous;

typedef struct {
    int calls;
    int pipe[2];
    int timer;
    char token[200];
    char error[200];
} Flow;

static bool is(const char *word)
{
    return strcmp(behaviour, word) == 0;
}

/* Uses the connection, as any callback may. */
static void announce(const char *call, PGconn *conn)
{
    printf("%s: status %d, user %s\n", call, PQstatus(conn), PQuser(conn));
    PQconninfoFree(PQconninfo(conn));
}

static void give_token(PGoauthBearerRequest *request)
{
    request->token = ((Flow *) request->user)->token;
    strcpy(stpcpy(request->token, "key-of-"), owner);
}

/* Under HOOK_V2, prints what the second version adds to a request, and sets HOOK_ERROR in it. */
static void use_v2(PGoauthBearerRequest *request)
{
#ifdef LIBPQ_HAS_OAUTH_BEARER_TOKEN_V2
    PGoauthBearerRequestV2 *v2 = (PGoauthBearerRequestV2 *) request;

    if (!getenv("HOOK_V2"))
        return;
    SHOW_STR(v2->issuer);
    CHECK(v2->error == NULL);
    /* Cleanup wipes the text, so the library must have copied it by then. */
    if (getenv("HOOK_ERROR"))
        v2->error = strcpy(((Flow *) request->user)->error, getenv("HOOK_ERROR"));
#endif
    (void) request;
}

static PGauthData token_question(void)
{
#ifdef LIBPQ_HAS_OAUTH_BEARER_TOKEN_V2
    if (getenv("HOOK_V2"))
        return PQAUTHDATA_OAUTH_BEARER_TOKEN_V2;
#endif
    return PQAUTHDATA_OAUTH_BEARER_TOKEN;
}

/* Waits to write, then to read a timer, and then has the token. */
static PostgresPollingStatusType advance(PGconn *conn, PGoauthBearerRequest *request, int *altsock)
{
    Flow *flow = request->user;
    uint64_t ticks;

    announce("async", conn);
    CHECK_CONTAINS(request->openid_configuration, "/.well-known/");
    if (is("async_without_socket"))
        return PGRES_POLLING_READING;
    if (flow->calls++ == 0) {
        CHECK_INT(*altsock, -1);
        flow_descriptor = *altsock = flow->pipe[1];
        return PGRES_POLLING_WRITING;
    }
    if (flow->calls == 2) {
        struct itimerspec soon = {.it_value.tv_nsec = is("async_stall") ? 0 : 20000000};
        CHECK_INT(*altsock, flow->pipe[1]);
        CHECK_INT(timerfd_settime(flow->timer, 0, &soon, NULL), 0);
        flow_descriptor = *altsock = flow->timer;
        return PGRES_POLLING_READING;
    }
    /* This fails if the library did not wait. */
    CHECK_INT(read(flow->timer, &ticks, sizeof ticks), sizeof ticks);
    use_v2(request);
    if (is("async_failure"))
        return PGRES_POLLING_FAILED;
    if (!is("async_without_token"))
        give_token(request);
    return PGRES_POLLING_OK;
}

static void clean_up(PGconn *conn, PGoauthBearerRequest *request)
{
    Flow *flow = request->user;

    printf("cleanup: user %s\n", PQuser(conn));
    CHECK_INT(--open_requests, 0);
    close(flow->pipe[0]);
    close(flow->pipe[1]);
    close(flow->timer);
    explicit_bzero(flow, sizeof *flow);
    free(flow);
    if (after_cleanup)
        after_cleanup();
}

static int on_token_request(PGconn *conn, PGoauthBearerRequest *request)
{
    Flow *flow = calloc(1, sizeof *flow);

    announce("hook", conn);
    SHOW_STR(request->openid_configuration);
    SHOW_STR(request->scope);
    CHECK(!request->async && !request->cleanup && !request->token && !request->user);
    CHECK_INT(++open_requests, 1);
    CHECK_INT(pipe(flow->pipe), 0);
    flow->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    request->user = flow;
    request->cleanup = clean_up;
    if (is("token"))
        give_token(request);
    if (strstr(behaviour, "async"))
        request->async = advance;
    else
        use_v2(request);
    return is("failure") ? -1 : 1;
}

static int on_prompt(PGconn *conn, const PGpromptOAuthDevice *prompt)
{
    announce("prompt", conn);
    SHOW_STR(prompt->verification_uri);
    SHOW_STR(prompt->user_code);
    SHOW_STR(prompt->verification_uri_complete);
    SHOW_INT(prompt->expires_in);
    return is("prompt_failure") ? -1 : 1;
}

static int hook(PGauthData type, PGconn *conn, void *data)
{
    bool wants_prompts = strstr(behaviour, "prompt");

    if (getenv("SHOW_QUESTIONS"))
        printf("asked %d\n", type);
    if (type == PQAUTHDATA_PROMPT_OAUTH_DEVICE && wants_prompts)
        return on_prompt(conn, data);
    if (type == token_question() && !wants_prompts)
        return on_token_request(conn, data);
    return previous(type, conn, data);
}

void install_hook(const char *new_behaviour, const char *new_owner)
{
    behaviour = new_behaviour;
    owner = new_owner;
    previous = PQgetAuthDataHook();
    if (!is("none"))
        PQsetAuthDataHook(hook);
}
