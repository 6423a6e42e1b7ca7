#include <curl/curl.h>

#include "case.h"

NOINLINE static long upload(const char *url) {
    long code = 0;
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    if (curl_easy_perform(curl) != CURLE_OK) _exit(2);
#ifdef FIXED
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    curl_easy_cleanup(curl);
#else
    curl_easy_cleanup(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
#endif
    return code;
}

int main(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    printf("status %ld\n", upload("file:///dev/null"));
    curl_global_cleanup();
    return 0;
}
