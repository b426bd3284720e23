/* kedge_runtime_close waits for every callback and kernel, however long they take. So it runs on a thread of its own,
 * which the caller can leave behind. Python cannot start that thread, since it refuses new ones during its exit. */
#include "native.h"

#include <pthread.h>

enum { SLICE_MS = 20, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

static void *close_on_thread(void *runtime) { return (void *)(uintptr_t)kedge_runtime_close(runtime); }

static bool join_within_slice(pthread_t closer, void **status) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += (long)SLICE_MS * NS_PER_MS;
  deadline.tv_sec += deadline.tv_nsec / NS_PER_S;
  deadline.tv_nsec %= NS_PER_S;
  PyThreadState *thread = PyEval_SaveThread();
  const bool has_ended = pthread_timedjoin_np(closer, status, &deadline) == 0;
  PyEval_RestoreThread(thread);
  return has_ended;
}

PyObject *close_runtime(PyObject *module, PyObject *arguments) {
  (void)module;
  unsigned long long runtime;
  long long timeout_ms;
  if (!PyArg_ParseTuple(arguments, "KL", &runtime, &timeout_ms)) return NULL;
  pthread_t closer;
  const int code = pthread_create(&closer, NULL, close_on_thread, (void *)(uintptr_t)runtime);
  if (code) return PyErr_Format(PyExc_OSError, "no thread could be started to close the runtime: error %d", code);

  for (long long waited_ms = 0; timeout_ms < 0 || waited_ms < timeout_ms; waited_ms += SLICE_MS) {
    void *status;
    if (join_within_slice(closer, &status)) return PyLong_FromVoidPtr(status);
    if (PyErr_CheckSignals()) break;
  }
  pthread_detach(closer);
  return PyErr_Occurred() ? NULL : PyLong_FromLong(KEDGE_ERROR_TIMEOUT);
}
