#include "case.h"

static pthread_key_t tenant_key;

int main(void) {
    static int tenant = 7;
    void *lib = LOAD(PLUGIN);
    CALL(lib, "tls_startup");
    CALL(lib, "tls_shutdown");
    pthread_key_create(&tenant_key, NULL);
    pthread_setspecific(tenant_key, &tenant);
    dlclose(lib);
    printf("tenant %d\n", *(int *)pthread_getspecific(tenant_key));
    return 0;
}
