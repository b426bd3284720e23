/* All that Criterion takes from libgit2. It uses that only to show a difference for criterion/new/assert.h, which no
 * test includes, but starts it in every test's process, and that parses all the system's certificates. */

int git_libgit2_init(void) { return 1; }
int git_libgit2_shutdown(void) { return 0; }
int git_diff_buffers(void) { return -1; }
