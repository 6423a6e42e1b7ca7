#include <onnxruntime_c_api.h>

int main(void) {
    const OrtApi *api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env = NULL;
    api->ReleaseEnv(env);
    if (api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "null", &env))
        return 2;
    api->ReleaseEnv(env);
    api->ReleaseEnv(NULL);
    return 0;
}
