/* Calls from kedge into Python. */
#include "native.h"

#include <stdatomic.h>

/* A thread raises `entering` and then reads `is_shut`. shut_out_calls does the reverse. So either the thread turns
 * back, or it gets the GIL before the interpreter is torn down. */
static atomic_int entering;
static atomic_bool is_shut;
static _Thread_local int depth;

bool python_enter(PyGILState_STATE *state) {
  atomic_fetch_add(&entering, 1);
  const bool is_open = !atomic_load(&is_shut);
  if (is_open) *state = PyGILState_Ensure();
  atomic_fetch_sub(&entering, 1);
  depth += is_open;
  return is_open;
}

void python_leave(PyGILState_STATE state) {
  depth--;
  PyGILState_Release(state);
}

bool python_is_in_call(void) { return depth > 0; }

/* The wait has a bound, since a forked child inherits the count without the threads that would lower it. */
PyObject *shut_out_calls(PyObject *module, PyObject *unused) {
  enum { PAUSE_NS = 1000000, MOST_PAUSES = 1000 };
  (void)module;
  (void)unused;
  atomic_store(&is_shut, true);
  PyThreadState *thread = PyEval_SaveThread();
  for (int i = 0; i < MOST_PAUSES && atomic_load(&entering); i++)
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

static unsigned long long address_of(const void *pointer) { return (uintptr_t)pointer; }

/* Hands the pending exception to the function's `fail`, and returns what that returns. */
static PyObject *report_exception(kedge_task *task, PyObject *run) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  PyObject *code = PyObject_CallMethod(task->user, "fail", "KOO", address_of(task), run, exception);
  Py_XDECREF(type);
  Py_XDECREF(exception);
  Py_XDECREF(traceback);
  return code;
}

int call_function(kedge_task *task) {
  PyGILState_STATE state;
  if (!python_enter(&state)) return kedge_task_fail(task, "Python is exiting");
  PyObject *run = task->run_user ? task->run_user : Py_None;
  const char *spans = task->arg_count ? (const char *)task->args : "";
  PyObject *code = PyObject_CallFunction(task->user, "KOKiy#", address_of(task), run, address_of(task->stream),
                                         task->place, spans, (Py_ssize_t)(task->arg_count * sizeof(kedge_span)));
  if (!code) code = report_exception(task, run);
  if (!code) PyErr_WriteUnraisable(task->user);
  const int result = code ? (int)PyLong_AsLong(code) : 1;
  Py_XDECREF(code);
  python_leave(state);
  return result;
}

void cancel_function(kedge_task *task) {
  PyGILState_STATE state;
  if (!python_enter(&state)) return;
  PyObject *result = PyObject_CallMethod(task->user, "cancel", "K", address_of(task));
  if (!result) PyErr_WriteUnraisable(task->user);
  Py_XDECREF(result);
  python_leave(state);
}

int open_nothing(void *stream, void *user, void **state) {
  (void)stream;
  (void)user;
  *state = NULL;
  return 0;
}

void release_object(void *object) {
  PyGILState_STATE state;
  if (!python_enter(&state)) return;
  Py_DecRef(object);
  python_leave(state);
}
