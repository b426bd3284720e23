/* One client: its socket, its plan and background, and its frames in flight. Call all this on the loop's thread. */
#ifndef SERVER_CONNECTION_H
#define SERVER_CONNECTION_H

#include <kedge.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct connection connection;
typedef LIST_HEAD(connection_list, connection) connection_list;

/* The connection stays in the list until its socket is closed and its runs have ended. */
void connection_accept(connection_list *, uv_stream_t *listener, kedge_runtime *);

void connections_drain(connection_list *); /* each answers the frames that it has taken, and takes no more */
void connections_drop(connection_list *);  /* each cancels its runs, and closes */

#endif
