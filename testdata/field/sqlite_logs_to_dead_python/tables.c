#include <Python.h>
#include <sqlite3.h>

static sqlite3 *grids;

static void forward_log(void *unused, int code, const char *message) {
#ifdef FIXED
    if (!Py_IsInitialized()) return;
#endif
    PyGILState_STATE state = PyGILState_Ensure();
    PySys_WriteStderr("%s\n", message);
    PyGILState_Release(state);
}

static void close_grids(void) {
    sqlite3_exec(grids, "drop table scratch", NULL, NULL, NULL);
    sqlite3_close(grids);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tables", NULL, -1};

PyMODINIT_FUNC INIT(void) {
    sqlite3_config(SQLITE_CONFIG_LOG, forward_log, NULL);
    sqlite3_open(":memory:", &grids);
    atexit(close_grids);
    return PyModule_Create(&definition);
}
