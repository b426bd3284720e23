/* The extension kedge._native. The package calls kedge through ctypes, and this holds only what ctypes does badly:
 *
 *   calls.c    Calls from kedge into Python. ctypes would drop a KeyboardInterrupt there, and crash during the exit.
 *   run.c      Submits and waits, which happen in every run and must be quick.
 *   closing.c  Closes a runtime in a way that Ctrl-C or a time limit can abandon.
 *
 * One rule prevents deadlocks: no thread calls kedge while it holds the GIL. kedge calls enqueue nodes under its own
 * locks, and those need the GIL. */
#ifndef KEDGE_PYTHON_NATIVE_H
#define KEDGE_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <kedge.h>

/* Takes the GIL for a call from kedge. Returns false, and takes nothing, once the interpreter is exiting. */
bool python_enter(PyGILState_STATE *state);
void python_leave(PyGILState_STATE state);
bool python_is_in_call(void);

/* kedge calls these. A node's `user` is a kedge._functions.Function, and a run's is a kedge.Run. */
int call_function(kedge_task *task);
void cancel_function(kedge_task *task);
int open_nothing(void *stream, void *user, void **state);
void release_object(void *object);

/* Python calls these. _native.pyi has their signatures. */
PyObject *shut_out_calls(PyObject *module, PyObject *unused);
PyObject *close_runtime(PyObject *module, PyObject *arguments);
extern PyType_Spec RUN_TYPE;

#endif
