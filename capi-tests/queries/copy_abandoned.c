/* A COPY out that is left while a large row is half received. */

#include <errno.h>

#include "support/intercept/socket.h"
#include "support/test.h"

static int trickling_socket;

/* Gives 64 kB at most and then runs dry once, however far ahead the server is. */
static ssize_t trickle(void *buffer, size_t size)
{
    static bool is_dry = true;

    is_dry = !is_dry;
    if (is_dry) {
        errno = EAGAIN;
        return -1;
    }
    return real_read(trickling_socket, buffer, size < 65536 ? size : 65536);
}

int main(void)
{
    PGconn *conn = connect_to_server();
    trickling_socket = PQsocket(conn);
    intercept(trickling_socket, (Hooks){.read = trickle});
    for (int by_endcopy = 0; by_endcopy <= 1; by_endcopy++) {
        FILE *trace = tmpfile();
        char *row, *line = NULL;
        size_t size;
        const char *copy = "COPY (VALUES ('first'), (repeat('x', 3000000))) TO STDOUT";
        print_and_clear(CHECK_STATUS(PQexec(conn, copy), PGRES_COPY_OUT));
        CHECK_INT(PQgetCopyData(conn, &row, 0), 6);
        PQfreemem(row);
        CHECK_INT(PQgetCopyData(conn, &row, 1), 0);
        PQtrace(conn, trace);
        if (by_endcopy)
            CHECK_INT(PQendcopy(conn), 0);
        EXEC(conn, "SELECT");
        PQuntrace(conn);
        rewind(trace);
        CHECK(getline(&line, &size, trace) > 0);
        CHECK_CONTAINS(line, "B\t3000005\tCopyData");
        free(line);
        fclose(trace);
    }
    PQfinish(conn);
}
