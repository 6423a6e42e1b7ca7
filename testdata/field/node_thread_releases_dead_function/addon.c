#include <node_api.h>
#include <stdatomic.h>

#include "case.h"

static napi_threadsafe_function report;
static atomic_int finalised;
static sem_t worker_gone;

static void *drop_handle(void *unused) {
    sem_wait(&worker_gone);
#ifdef FIXED
    if (finalised) return NULL;
#endif
    napi_call_threadsafe_function(report, NULL, napi_tsfn_blocking);
    napi_release_threadsafe_function(report, napi_tsfn_release);
    return NULL;
}

static void on_finalise(napi_env env, void *data, void *hint) { finalised = 1; }

static void deliver(napi_env env, napi_value callback, void *context, void *data) {}

static pthread_t runtime;

NAPI_MODULE_INIT() {
    if (report) {
        sem_post(&worker_gone);
        pthread_join(runtime, NULL);
        return exports;
    }
    napi_value name;
    napi_create_string_utf8(env, "report", NAPI_AUTO_LENGTH, &name);
    napi_create_threadsafe_function(env, NULL, NULL, name, 0, 1, NULL, on_finalise, NULL, deliver, &report);
    napi_unref_threadsafe_function(env, report);
    runtime = SPAWN(drop_handle);
    return exports;
}
