// The PMI-1 and PMI-2 wire protocols, which MPICH and its descendants speak.
#pragma once

struct bufferevent;

// The read callback of a pmi_client's stream.
void wire_serve(struct bufferevent *stream, void *subject);
