/* The base class of kedge.Run, which owns a kedge_run. The subclass keeps itself alive until its run has ended. */
#include "native.h"

typedef struct {
  PyObject base;
  kedge_run *handle; /* NULL until the submit has succeeded */
} run_object_t;

/* Returns None for success, and otherwise the bytes of the error. */
static PyObject *result_of(kedge_status status, const kedge_error *error) {
  if (status) return PyBytes_FromStringAndSize((const char *)error, sizeof *error);
  Py_RETURN_NONE;
}

static void announce_end(const kedge_error *result, void *run) {
  (void)result;
  PyGILState_STATE state;
  if (!python_enter(&state)) return;
  PyObject *returned = PyObject_CallMethod(run, "_announce_end", NULL);
  if (!returned) PyErr_WriteUnraisable(run);
  Py_XDECREF(returned);
  python_leave(state);
}

static PyObject *submit(PyObject *object, PyObject *arguments) {
  unsigned long long plan;
  const char *params, *bindings, *streams;
  Py_ssize_t params_size, bindings_size, streams_size;
  int traces, announces;
  if (!PyArg_ParseTuple(arguments, "Ky#y#y#pp", &plan, &params, &params_size, &bindings, &bindings_size, &streams,
                        &streams_size, &traces, &announces))
    return NULL;
  const kedge_run_desc desc = {.struct_size = sizeof desc,
                               .params = params,
                               .params_size = (size_t)params_size,
                               .bindings = (const void *)bindings,
                               .binding_count = (size_t)bindings_size / sizeof(kedge_binding),
                               .after = (const void *)streams,
                               .after_count = (size_t)streams_size / sizeof(kedge_stream),
                               .on_done = announces ? announce_end : NULL,
                               .user = object,
                               .trace = traces};
  kedge_run *handle;
  kedge_error error;
  PyThreadState *thread = PyEval_SaveThread();
  const kedge_status status = kedge_plan_submit((kedge_plan *)(uintptr_t)plan, &desc, &handle, &error);
  PyEval_RestoreThread(thread);
  ((run_object_t *)object)->handle = handle;
  return result_of(status, &error);
}

static PyObject *wait_for_end(PyObject *object, PyObject *timeout) {
  kedge_run *handle = ((run_object_t *)object)->handle;
  const long long timeout_ms = PyLong_AsLongLong(timeout);
  if (timeout_ms == -1 && PyErr_Occurred()) return NULL;
  if (!handle) Py_RETURN_FALSE; /* Another thread is still in the submit. */
  kedge_error error;
  PyThreadState *thread = PyEval_SaveThread();
  const kedge_status status = kedge_run_wait(handle, timeout_ms, &error);
  PyEval_RestoreThread(thread);
  if (status == KEDGE_ERROR_TIMEOUT) Py_RETURN_FALSE;
  return result_of(status, &error);
}

static PyObject *get_handle(PyObject *object, void *unused) {
  (void)unused;
  return PyLong_FromVoidPtr(((run_object_t *)object)->handle);
}

static void deallocate(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  PyThreadState *thread = PyEval_SaveThread();
  kedge_run_release(((run_object_t *)object)->handle);
  PyEval_RestoreThread(thread);
  (__extension__(freefunc) PyType_GetSlot(type, Py_tp_free))(object);
  Py_DecRef((PyObject *)type);
}

static PyMethodDef METHODS[] = {{"_submit", submit, METH_VARARGS}, {"_wait", wait_for_end, METH_O}, {0}};
static PyGetSetDef ATTRIBUTES[] = {{"_handle", get_handle}, {0}};
static PyType_Slot SLOTS[] = {
    {Py_tp_dealloc, __extension__(void *) deallocate}, {Py_tp_methods, METHODS}, {Py_tp_getset, ATTRIBUTES}, {0}};

PyType_Spec RUN_TYPE = {.name = "kedge._native.Run",
                        .basicsize = sizeof(run_object_t),
                        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                        .slots = SLOTS};
