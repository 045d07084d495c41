/* What becomes of a private key that an option holds. */

#include "support/heap.h"

static void print_hidden(PQconninfoOption *options)
{
    CHECK(options != NULL);
    for (PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && strcmp(option->dispchar, "*") == 0)
            printf("%s ", option->keyword);
    }
    puts("hidden");
    PQconninfoFree(options);
}

static void hidden_options(void)
{
    PGconn *conn = connect_to_server();

    print_hidden(PQconninfo(conn));
    print_hidden(PQconninfoParse(test_conninfo(), NULL));
    print_hidden(PQconndefaults());
    PQfinish(conn);
}

/* The argument is a part of the key. A reset and a cancel request load the key again. */
static void key_is_wiped(void)
{
    PGconn *conn = connect_to_server();

    PQreset(conn);
    CHECK(PQsslInUse(conn));

    PGcancelConn *request = PQcancelCreate(conn);
    CHECK(PQcancelBlocking(request));
    PQcancelFinish(request);

    PQconninfoFree(PQconninfo(conn));
    CHECK(is_on_heap(argument(0)));
    PQfinish(conn);
    CHECK(!is_on_heap(argument(0)));
}

SCENARIOS(SCENARIO(hidden_options), SCENARIO(key_is_wiped))
