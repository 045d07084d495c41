/* Whether a result passes OXIPQ_MAX_RESULT_BYTES, however its bytes arrive. */

#include "support/intercept/socket.h"
#include "support/pipeline.h"

#include <poll.h>

static int socket_number;
static size_t longest_read;

static ssize_t read_a_piece(void *buffer, size_t size)
{
    size_t piece = 1 + random_below(longest_read);

    return real_read(socket_number, buffer, piece < size ? piece : size);
}

static bool passes(PGconn *conn, bool is_polling)
{
    CHECK(PQsendQueryParams(conn, argument(0), 0, NULL, NULL, NULL, NULL, number_argument(1)));
    while (is_polling && PQisBusy(conn)) {
        wait_for_socket(conn, POLLIN);
        CHECK(PQconsumeInput(conn));
    }
    PGresult *result = PQgetResult(conn);
    bool has_passed = PQresultStatus(result) == PGRES_TUPLES_OK;

    if (!has_passed) {
        CHECK_CONTAINS(PQresultErrorMessage(result), "OXIPQ_MAX_RESULT_BYTES");
        CHECK_STR(PQresultErrorField(result, PG_DIAG_SQLSTATE), "54000");
        CHECK_STR(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR");
        CHECK_CONTAINS(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), "is larger than");
    }
    PQclear(result);
    EXPECT_NULL(conn);
    return has_passed;
}

/* Arguments: the query and the result format. Prints "passed" or "refused" if every try agrees. */
static void verdict(void)
{
    static const size_t LONGEST_READS[] = {3000, 40000, 10000000};
    PGconn *conn = connect_to_server();
    bool has_passed = passes(conn, false);

    seed_random(1);
    socket_number = PQsocket(conn);
    intercept(socket_number, (Hooks){.read = read_a_piece});
    for (size_t i = 0; i < 2 * LENGTH(LONGEST_READS); i++) {
        longest_read = LONGEST_READS[i / 2];
        CHECK_INT(passes(conn, i % 2), has_passed);
    }
    printf(has_passed ? "passed" : "refused");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(verdict))
