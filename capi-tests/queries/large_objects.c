/* Large objects, and the fast-path calls that they are made of. */

#include <errno.h>

#include <libpq/libpq-fs.h>

#include "support/test.h"

/* Nothing is committed, so every run can use the same id. */
enum { ID = 4242 };

static PGconn *begin(void)
{
    PGconn *conn = connect_to_server();
    EXEC(conn, "BEGIN");
    return conn;
}

static void read_and_write(void)
{
    const int64_t far = INT64_C(5000000000);
    char buffer[16];
    PGconn *conn = begin();
    start_trace(conn);
    CHECK_INT(lo_create(conn, ID), ID);
    int fd = lo_open(conn, ID, INV_READ | INV_WRITE);
    CHECK(fd >= 0 && lo_write(conn, fd, "hello\0world", 11) == 11 && lo_tell(conn, fd) == 11);
    CHECK_INT(lo_lseek(conn, fd, -7, SEEK_END), 4);
    CHECK(lo_read(conn, fd, buffer, sizeof buffer) == 7 && !memcmp(buffer, "o\0world", 7));
    CHECK(lo_read(conn, fd, buffer, sizeof buffer) == 0 && lo_write(conn, fd, "", 0) == 0);
    CHECK(lo_truncate(conn, fd, 3) == 0 && lo_lseek(conn, fd, 0, SEEK_END) == 3);
    CHECK(lo_truncate64(conn, fd, far) == 0 && lo_lseek64(conn, fd, 0, SEEK_END) == far);
    CHECK_INT(lo_tell64(conn, fd), far);
    CHECK(lo_close(conn, fd) == 0 && lo_unlink(conn, ID) == 1);
    PQuntrace(conn);
    Oid chosen = lo_creat(conn, INV_WRITE);
    CHECK(chosen != InvalidOid && lo_unlink(conn, chosen) == 1);
    PQfinish(conn);
}

#define REFUSED(call, answer) (CHECK_INT(call, answer), print_string(#call, PQerrorMessage(conn)))

static void check_all_refused(PGconn *conn)
{
    char byte = 0;
    REFUSED(lo_open(conn, ID, INV_READ), -1);
    REFUSED(lo_close(conn, 9), -1);
    REFUSED(lo_read(conn, 9, &byte, 1), -1);
    REFUSED(lo_write(conn, 9, &byte, 1), -1);
    REFUSED(lo_lseek(conn, 9, 0, SEEK_SET), -1);
    REFUSED(lo_lseek64(conn, 9, 0, SEEK_SET), -1);
    REFUSED(lo_tell(conn, 9), -1);
    REFUSED(lo_tell64(conn, 9), -1);
    REFUSED(lo_truncate(conn, 9, 0), -1);
    REFUSED(lo_truncate64(conn, 9, 0), -1);
    REFUSED(lo_unlink(conn, ID), -1);
    REFUSED(lo_export(conn, ID, "never made"), -1);
    REFUSED(lo_creat(conn, INV_WRITE), InvalidOid);
    REFUSED(lo_create(conn, ID), InvalidOid);
    REFUSED(lo_import(conn, "/dev/null"), InvalidOid);
    REFUSED(lo_import_with_oid(conn, "/dev/null", ID), InvalidOid);
}

static void refusals(void)
{
    char byte = 0;
    check_all_refused(NULL);
    PGconn *conn = begin();
    PQclear(PQexec(conn, "mistake"));
    check_all_refused(conn);
    EXEC(conn, "ROLLBACK; SET default_transaction_read_only = on");
    check_all_refused(conn);
    REFUSED(lo_read(conn, 0, &byte, (size_t) INT32_MAX + 1), -1);
    REFUSED(lo_write(conn, 0, &byte, (size_t) INT32_MAX + 1), -1);
    REFUSED(lo_truncate(conn, 0, (size_t) INT32_MAX + 1), -1);
    CHECK(PQenterPipelineMode(conn));
    REFUSED(lo_close(conn, 0), -1);
    CHECK(PQexitPipelineMode(conn) && PQsendQuery(conn, "SELECT"));
    REFUSED(lo_close(conn, 0), -1);
    PQfinish(conn);
}

static void files(void)
{
    static char written[1000003], read_back[sizeof written + 1];
    seed_random(1);
    for (size_t i = 0; i < sizeof written; i++)
        written[i] = (char) random_bits();
    FILE *file = fopen("in", "w");
    CHECK(file && fwrite(written, sizeof written, 1, file) == 1 && !fclose(file));

    PGconn *conn = begin();
    CHECK_INT(lo_import_with_oid(conn, "in", ID), ID);
    Oid chosen = lo_import(conn, "in");
    CHECK(chosen != InvalidOid && lo_export(conn, chosen, "out") == 1);
    CHECK((file = fopen("out", "r")));
    CHECK_INT(fread(read_back, 1, sizeof read_back, file), sizeof written);
    CHECK(!fclose(file) && !memcmp(written, read_back, sizeof written));

    int fd = lo_open(conn, ID, INV_READ | INV_WRITE);
    CHECK_INT(lo_write(conn, fd, written + 1, sizeof written - 1), sizeof written - 1);
    CHECK_INT(lo_lseek(conn, fd, 0, SEEK_SET), 0);
    CHECK_INT(lo_read(conn, fd, read_back, sizeof read_back), sizeof written);
    CHECK(!memcmp(written + 1, read_back, sizeof written - 1));

    CHECK(lo_import(conn, "missing \xff") == InvalidOid && errno == ENOENT);
    SHOW_STR(PQerrorMessage(conn));
    REFUSED(lo_import(conn, "."), InvalidOid);
    REFUSED(lo_export(conn, ID, "missing/out"), -1);
    REFUSED(lo_export(conn, ID, "/dev/full"), -1);
    CHECK_INT(PQtransactionStatus(conn), PQTRANS_INTRANS);
    PQfinish(conn);
}

static void fast_path(void)
{
    enum { INT4PL = 177, INT2PL = 176, INT4DIV = 154, TEXTCAT = 1258 };
    PGconn *conn = connect_to_server();
    start_trace(conn);
    int value[4] = {0}, length;
    PQArgBlock ints[] = {{4, 1, {.integer = -50}}, {4, 1, {.integer = 8}}};
    PQclear(CHECK_STATUS(PQfn(conn, INT4PL, value, &length, 1, ints, 2), PGRES_COMMAND_OK));
    CHECK(value[0] == -42 && length == 4);

    PQArgBlock shorts[] = {{2, 1, {.integer = -3}}, {2, 1, {.integer = 1}}};
    PQclear(CHECK_STATUS(PQfn(conn, INT2PL, value, &length, 1, shorts, 2), PGRES_COMMAND_OK));
    CHECK(value[0] == 65534 && length == 2);

    PQArgBlock texts[] = {{3, 0, {.ptr = (int *) "abc"}}, {2, 0, {.ptr = (int *) "de"}}};
    PQclear(CHECK_STATUS(PQfn(conn, TEXTCAT, value, &length, 0, texts, 2), PGRES_COMMAND_OK));
    CHECK(length == 5 && !memcmp(value, "abcde", 5));
    texts[1].len = -1;
    PQclear(CHECK_STATUS(PQfn(conn, TEXTCAT, value, &length, 0, texts, 2), PGRES_COMMAND_OK));
    CHECK_INT(length, -1);

    ints[1].u.integer = 0;
    print_and_clear(CHECK_STATUS(PQfn(conn, INT4DIV, value, &length, 1, ints, 2), PGRES_FATAL_ERROR));
    EXEC(conn, "SELECT");
    PQfinish(conn);
}

/* The server answers every call with nine bytes, which fit nothing that is asked for here. */
static void oversized_reply(void)
{
    char buffer[16] = "untouched";
    PGconn *conn = connect_to_server();
    CHECK_INT(lo_read(conn, 0, buffer, 8), -1);
    CHECK_STR(buffer, "untouched");
    CHECK_STR(PQerrorMessage(conn), "server returned too much data\n");
    CHECK_INT(PQstatus(conn), CONNECTION_BAD);
    PQreset(conn);
    CHECK_INT(lo_tell64(conn, 0), -1);
    CHECK_STR(PQerrorMessage(conn), "server returned too much data\n");
    PQreset(conn);
    CHECK_INT(lo_lseek64(conn, 0, 0, SEEK_SET), -1);
    CHECK_STR(PQerrorMessage(conn), "server returned too much data\n");
    PQfinish(conn);
}

SCENARIOS(SCENARIO(read_and_write), SCENARIO(refusals), SCENARIO(files), SCENARIO(fast_path),
          SCENARIO(oversized_reply))
