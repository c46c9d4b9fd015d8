// The Python module `native`. Its blocks are never freed.
#include <Python.h>

#include <csignal>
#include <thread>

static char *volatile kept;

static PyObject *hold(PyObject *, PyObject *size)
{
    kept = new char[PyLong_AsSize_t(size)];
    Py_RETURN_NONE;
}

static PyObject *hold_unlocked(PyObject *, PyObject *size)
{
    size_t bytes = PyLong_AsSize_t(size);
    PyThreadState *state = PyEval_SaveThread();
    kept = new char[bytes];
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static void on_signal(int)
{
    kept = new char[5005]; // NOLINT(bugprone-signal-handler)
}

static PyObject *hold_in_handler(PyObject *, PyObject *)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    Py_RETURN_NONE;
}

[[noreturn]] static PyObject *churn_unlocked(PyObject *, PyObject *)
{
    PyEval_SaveThread();
    for (;;) {
        char *volatile block = new char[100];
        delete[] block;
    }
}

static PyObject *call_back(PyObject *, PyObject *function)
{
    return PyObject_CallNoArgs(function);
}

static void call_with_lock(PyObject *function)
{
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallNoArgs(function));
    PyGILState_Release(state);
}

static PyObject *call_in_thread(PyObject *, PyObject *function)
{
    PyThreadState *state = PyEval_SaveThread();
    std::thread(call_with_lock, function).join();
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_native()
{
    static PyMethodDef methods[] = {{"hold", hold, METH_O, nullptr},
                                    {"hold_unlocked", hold_unlocked, METH_O, nullptr},
                                    {"hold_in_handler", hold_in_handler, METH_NOARGS, nullptr},
                                    {"churn_unlocked", churn_unlocked, METH_NOARGS, nullptr},
                                    {"call_back", call_back, METH_O, nullptr},
                                    {"call_in_thread", call_in_thread, METH_O, nullptr},
                                    {}};
    static PyModuleDef module = {
        PyModuleDef_HEAD_INIT, "native", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};
    return PyModule_Create(&module);
}
