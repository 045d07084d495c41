// An exception from any of the OAuth callbacks reaches the caller, who can still call PQfinish().

#include "support/test.h"

#include <poll.h>
#include <stdexcept>

static int cleanups;

static void call(const char *name)
{
    puts(name);
    if (strcmp(name, argument(0)) == 0)
        throw std::runtime_error(name);
}

static int hook(PGauthData, PGconn *, void *data)
{
    auto *request = static_cast<PGoauthBearerRequest *>(data);

    call("hook");
    request->async = [](PGconn *, PGoauthBearerRequest *request, int *) {
        call("async");
        request->token = const_cast<char *>("key-of-alice");
        return PGRES_POLLING_OK;
    };
    request->cleanup = [](PGconn *, PGoauthBearerRequest *) {
        CHECK_INT(++cleanups, 1);
        call("cleanup");
    };
    return 1;
}

static void throw_from()
{
    PQsetAuthDataHook(hook);
    PGconn *conn = PQconnectStart(test_conninfo());
    try {
        for (auto next = PGRES_POLLING_WRITING;; next = PQconnectPoll(conn)) {
            CHECK(next == PGRES_POLLING_READING || next == PGRES_POLLING_WRITING);
            wait_for_socket(conn, next == PGRES_POLLING_READING ? POLLIN : POLLOUT);
        }
    } catch (const std::runtime_error &error) {
        printf("caught %s\n", error.what());
    }
    PQfinish(conn);
}

SCENARIOS(SCENARIO(throw_from))
