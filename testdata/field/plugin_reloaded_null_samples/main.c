#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int run_filter(const int *samples, int count) {
    void *plugin = dlopen("libmean.so", RTLD_NOW);
    if (!plugin) exit(2);
    int (*mean)(const int *, int) = dlsym(plugin, "filter_mean");
    int result = mean(samples, count);
    dlclose(plugin);
    return result;
}

int main(void) {
    int left[] = {2, 4, 6};
    const int *channels[2] = {left};
    for (int i = 0; i < 2; i++) printf("%d\n", run_filter(channels[i], 3));
    return 0;
}
