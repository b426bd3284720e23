/* What the tests of live graphs share. */
#ifndef LIVE_H
#define LIVE_H

#include "homes.h"

/* Makes the global `graph` a live one. End it with end_live, since it must go before its homes and gates do. */
#define OPEN_LIVE(...) open_live(KEDGE_DESC(kedge_live_desc, __VA_ARGS__))
void open_live(const kedge_live_desc *);
/* Finishes the graph, which must give this status, and destroys it. The error stays in last_error. */
void end_live(kedge_status);

kedge_status await_access(kedge_arg access);
/* Acquires a view for reading, and checks it. Its home must be on the host. */
void expect_acquired(kedge_view, int value);
/* The access must still be waiting after GRACE_MS. */
void expect_not_ready(kedge_arg access);

kedge_live_info describe_live(void);
const char *live_report(void);

#endif
