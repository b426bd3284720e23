/* The server's own client, which uses plain blocking sockets. */
#ifndef SERVER_CAMERA_H
#define SERVER_CAMERA_H

#include <netinet/in.h>
#include <stdbool.h>

/* Sends a film of a moving square, some of it damaged. Returns whether each reply was right, and came in its turn. */
bool camera_film(const struct sockaddr_in *server);

#endif
