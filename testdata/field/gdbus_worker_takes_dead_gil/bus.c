#include <Python.h>
#include <glib.h>
#include <semaphore.h>

static GThreadPool *worker;
static sem_t reply_arrived;

static void release_closure(gpointer callback, gpointer unused) {
    sem_wait(&reply_arrived);
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(callback);
    PyGILState_Release(state);
}

static void flush_connection(void) {
    sem_post(&reply_arrived);
    g_usleep(500 * 1000);
}

static PyObject *call(PyObject *module, PyObject *callback) {
    g_thread_pool_push(worker, Py_NewRef(callback), NULL);
    Py_RETURN_NONE;
}

static PyObject *drain(PyObject *module, PyObject *unused) {
    sem_post(&reply_arrived);
    Py_BEGIN_ALLOW_THREADS
    g_thread_pool_free(worker, FALSE, TRUE);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"call", call, METH_O}, {"drain", drain, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "bus", NULL, -1, methods};

PyMODINIT_FUNC INIT(void) {
    sem_init(&reply_arrived, 0, 0);
    worker = g_thread_pool_new(release_closure, NULL, 1, TRUE, NULL);
    atexit(flush_connection);
    return PyModule_Create(&definition);
}
