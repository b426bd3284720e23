/* One process has the whole channel, so there is no other strip to hear from. */
#include "sample.h"
#include "strip.h"

strip strip_open(int side) { return {open_runtime(), side, 0, side}; }

void strip_close(const strip &own) { kedge_runtime_close(own.runtime); }

void add_halo_exchange(kedge_graph *, const strip &, kedge_view) {}

void add_gathering(kedge_graph *, const strip &, kedge_view) {}
