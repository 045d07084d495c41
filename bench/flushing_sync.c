/* Preloaded, this makes pgbench's \syncpipeline flush: pgbench itself has no way to ask for that. */

#include <libpq-fe.h>

int PQsendPipelineSync(PGconn *conn)
{
    return PQpipelineSync(conn);
}
