#include <Python.h>

struct api {
    void (*free_state)(void *);
    void *(*new_state)(size_t);
};

typedef struct {
    PyObject_HEAD
    struct api *api;
    PyObject *owner;
    void *state;
} Parser;

static void destroy_api(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }

static void parser_dealloc(PyObject *self) {
    Parser *parser = (Parser *)self;
    parser->api->free_state(parser->state);
    Py_XDECREF(parser->owner);
    PyObject_Free(self);
}

static PyTypeObject parser_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Parser", .tp_basicsize = sizeof(Parser), .tp_dealloc = parser_dealloc};

static PyObject *load_api(PyObject *module, PyObject *unused) {
    struct api *api = malloc(sizeof *api);
    *api = (struct api){free, malloc};
    return PyCapsule_New(api, NULL, destroy_api);
}

static PyObject *new_parser(PyObject *module, PyObject *capsule) {
    Parser *parser = PyObject_New(Parser, &parser_type);
    parser->api = PyCapsule_GetPointer(capsule, NULL);
    parser->state = parser->api->new_state(256);
    parser->owner = NULL;
#ifdef FIXED
    parser->owner = Py_NewRef(capsule);
#endif
    return (PyObject *)parser;
}

static PyMethodDef methods[] = {{"load_api", load_api, METH_NOARGS}, {"new_parser", new_parser, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "markup", NULL, -1, methods};

PyMODINIT_FUNC INIT(void) { return PyType_Ready(&parser_type) ? NULL : PyModule_Create(&definition); }
