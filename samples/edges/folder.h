/* Which images there are, and where their edge maps go. */
#ifndef EDGES_FOLDER_H
#define EDGES_FOLDER_H

#include "image.h"
#include "report.h"

typedef struct {
  char *input, *output;
  image_size size;
  int orientation;       /* set by decoding, for encoding */
  image_problem problem; /* set by the step that fails */
} job;

typedef struct {
  job *items;
  size_t count;
} job_list;

/* Lists the images whose headers are good, by size and the largest first, and reports the others. Creates `out_dir`.
 * Returns false, having said why, if nothing can be done with these folders. Free the list either way. */
bool folder_list(const char *in_dir, const char *out_dir, job_list *, report *);

/* These two take jobs from the front of a list: so many, or those of one size. */
job_list folder_take(job_list *rest, size_t count);
job_list folder_take_size(job_list *rest);

void folder_free(job_list *);

#endif
