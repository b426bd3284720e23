/* PNG snapshots of the plate. Drawing one and writing it are two plans, since runs that share a home take turns: the
 * solver waits for the drawing, which reads its field, and not for the file. */
#ifndef HEAT_CAMERA_H
#define HEAT_CAMERA_H

#include "plate.h"

typedef struct {
  kedge_runtime *runtime;
  uint8_t *pixels;
  kedge_plan *draw, *write;
  kedge_run *drawing, *writing; /* the latest snapshot's */
} camera;

camera camera_open(const plate *, const char *folder);

/* Starts FOLDER/heat-STEP.png, once the snapshot before it is written. One that fails ends the program. */
void camera_take(camera *, size_t step);

void camera_close(camera *); /* waits for the last one */

#endif
