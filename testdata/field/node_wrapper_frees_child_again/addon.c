#include <node_api.h>
#include <stdlib.h>

struct widget {
    char title[200];
    struct widget *child;
};

__attribute__((noinline)) static void widget_destroy(struct widget *widget) {
    if (widget->child) widget_destroy(widget->child);
    free(widget);
}

static void finalize_widget(napi_env env, void *widget, void *owned_by_parent) {
#ifdef FIXED
    if (owned_by_parent) return;
#endif
    widget_destroy(widget);
}

NAPI_MODULE_INIT() {
    struct widget *window = calloc(1, sizeof *window);
    window->child = calloc(1, sizeof *window);
    napi_value wrapper;
    napi_create_external(env, window->child, finalize_widget, window, &wrapper);
    napi_set_named_property(env, exports, "button", wrapper);
    napi_create_external(env, window, finalize_widget, NULL, &wrapper);
    napi_set_named_property(env, exports, "window", wrapper);
    return exports;
}
