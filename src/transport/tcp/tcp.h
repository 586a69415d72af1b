// Packets over one TCP connection for each pair of processes, made on first use.
#pragma once

#include "transport/peer.h"

void tcp_attach(struct peer *peer);

// Keeps an idle connection to a peer of another transport, which fails the peer if its process or its host
// goes. If no connection can be made, nothing happens.
void tcp_watch_over(struct peer *peer);

// ---- For the directory, which makes the connections

bool tcp_wants_connection(process_id process);
void tcp_connected(process_id process, int socket);
void tcp_connect_delayed(process_id process, const char *why);
void tcp_connect_failed(process_id process, status failure);
