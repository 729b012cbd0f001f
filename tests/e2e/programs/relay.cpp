// A Python extension that calls back, so that its frames lie between Python's.
#include <Python.h>

static PyObject *call_back(PyObject *, PyObject *function)
{
    PyObject *result = PyObject_CallNoArgs(function);
    Py_XDECREF(result);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"call_back", call_back, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "relay", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_relay()
{
    return PyModule_Create(&module);
}
