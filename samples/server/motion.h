/* The background starts black, and goes a quarter of the way to each frame. */
#ifndef SERVER_MOTION_H
#define SERVER_MOTION_H

#include <kedge.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Adds the kernels that mark what moved, and then update the background. Each view has PIXELS bytes. */
void motion_add(kedge_graph *, kedge_view frame, kedge_view background, kedge_view mask);

#ifdef __cplusplus
}
#endif

#endif
