#include <Python.h>
#include <leveldb/c.h>

typedef struct { PyObject_HEAD leveldb_t *handle; } Database;
typedef struct { PyObject_HEAD Database *database; const leveldb_snapshot_t *handle; } Snapshot;

static void snapshot_dealloc(PyObject *self) {
    Snapshot *snapshot = (Snapshot *)self;
    leveldb_release_snapshot(snapshot->database->handle, snapshot->handle);
    Py_DECREF(snapshot->database);
    PyObject_Free(self);
}

static PyTypeObject snapshot_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Snapshot", .tp_basicsize = sizeof(Snapshot), .tp_dealloc = snapshot_dealloc};

static PyObject *db_snapshot(PyObject *self, PyObject *unused) {
    Snapshot *snapshot = PyObject_New(Snapshot, &snapshot_type);
    snapshot->database = (Database *)Py_NewRef(self);
    snapshot->handle = leveldb_create_snapshot(snapshot->database->handle);
    return (PyObject *)snapshot;
}

static PyObject *db_close(PyObject *self, PyObject *unused) {
    leveldb_close(((Database *)self)->handle);
    ((Database *)self)->handle = NULL;
    Py_RETURN_NONE;
}

static PyMethodDef db_methods[] = {{"snapshot", db_snapshot, METH_NOARGS}, {"close", db_close, METH_NOARGS}, {NULL}};
static PyTypeObject db_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Database", .tp_basicsize = sizeof(Database), .tp_methods = db_methods};

static PyObject *db_open(PyObject *module, PyObject *unused) {
    char *error = NULL;
    leveldb_options_t *options = leveldb_options_create();
    leveldb_options_set_create_if_missing(options, 1);
    Database *database = PyObject_New(Database, &db_type);
    database->handle = leveldb_open(options, "history.db", &error);
    return (PyObject *)database;
}

static PyMethodDef methods[] = {{"open", db_open, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "store", NULL, -1, methods};

PyMODINIT_FUNC INIT(void) {
    return PyType_Ready(&db_type) || PyType_Ready(&snapshot_type) ? NULL : PyModule_Create(&definition);
}
