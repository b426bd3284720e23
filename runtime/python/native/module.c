/* What the module kedge._native offers. */
#include "native.h"

static PyObject *is_in_call(PyObject *module, PyObject *unused) {
  (void)module;
  (void)unused;
  return PyBool_FromLong(python_is_in_call());
}

static PyMethodDef FUNCTIONS[] = {{"close_runtime", close_runtime, METH_VARARGS},
                                  {"is_in_call", is_in_call, METH_NOARGS},
                                  {"shut_out_calls", shut_out_calls, METH_NOARGS},
                                  {0}};
static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "kedge._native", .m_size = -1, .m_methods = FUNCTIONS};

/* Takes over the reference to `value`, which is NULL after a failure. */
static bool add(PyObject *module, const char *name, PyObject *value) {
  const bool is_added = PyModule_AddObjectRef(module, name, value) == 0;
  Py_XDECREF(value);
  return is_added;
}

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&MODULE);
  if (module && add(module, "Run", PyType_FromSpec(&RUN_TYPE)) &&
      add(module, "CALL_FUNCTION", PyLong_FromSize_t((uintptr_t)call_function)) &&
      add(module, "CANCEL_FUNCTION", PyLong_FromSize_t((uintptr_t)cancel_function)) &&
      add(module, "OPEN_NOTHING", PyLong_FromSize_t((uintptr_t)open_nothing)) &&
      add(module, "RELEASE_OBJECT", PyLong_FromSize_t((uintptr_t)release_object)))
    return module;
  Py_XDECREF(module);
  return NULL;
}
