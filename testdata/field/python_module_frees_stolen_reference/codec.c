#include <Python.h>

static PyObject *defaults;

static void codec_free(void *module) { Py_CLEAR(defaults); }

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "codec", NULL, 0, .m_free = codec_free};

PyMODINIT_FUNC INIT(void) {
    PyObject *module = PyModule_Create(&definition);
    defaults = PyBytes_FromString("canonical encoding");
#ifdef FIXED
    Py_INCREF(defaults);
#endif
    PyModule_AddObject(module, "defaults", defaults);
    return module;
}
