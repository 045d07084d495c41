/* A child process that lets any number of clients in, and then says nothing. */

#ifndef SILENT_SERVER_H
#define SILENT_SERVER_H

/* Sets TEST_CONNINFO. The server ends with the program. */
void start_silent_server(void);
/* Returns once the server has had one more cancel request. */
void await_cancel_request(void);

#endif
