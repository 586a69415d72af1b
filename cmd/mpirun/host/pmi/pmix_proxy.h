// The daemon's side of PMIx. Ranks were given the daemon's port before there was a server, so the daemon
// starts one on demand and passes their bytes to and fro.
#pragma once

struct bufferevent;

// The read callback of a pmi_client's stream.
void pmix_proxy_serve(struct bufferevent *stream, void *subject);

void pmix_proxy_close(void);
