#include <libxml/parser.h>
#include <stdio.h>
#include <stdlib.h>

static xmlDocPtr settings;

static void settings_release(void) {
    if (settings)
        xmlFreeDoc(settings);
    xmlCleanupParser();
}

static void settings_load(void) {
    static const char text[] = "<server><listen port='8080'/><root>/srv/www</root></server>";
    xmlInitParser();
    settings = xmlReadMemory(text, sizeof text - 1, "server.xml", NULL, 0);
    atexit(settings_release);
}

__attribute__((noinline)) static void server_stop(void) {
    xmlFreeDoc(settings);
#ifdef FIXED
    settings = NULL;
#endif
    puts("stopped");
}

int main(void) {
    settings_load();
    printf("loaded <%s>\n", xmlDocGetRootElement(settings)->name);
    server_stop();
    return 0;
}
