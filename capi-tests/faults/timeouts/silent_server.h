/* A child process that lets any number of clients in, and then says nothing. */

#ifndef SILENT_SERVER_H
#define SILENT_SERVER_H

#include <stdbool.h>

/* Listens on loopback or in the working directory, and sets TEST_CONNINFO. It ends with the program. */
void start_silent_server(bool uses_tcp);
/* Returns once the server has had one more cancel request. */
void await_cancel_request(void);

#endif
