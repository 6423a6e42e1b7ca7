#include <gnutls/gnutls.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) static int digest_body(const char *message, unsigned header, unsigned char *digest) {
    unsigned size = strlen(message) - header;
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, message + header, size, digest);
}

int main(void) {
    unsigned char digest[32];
    gnutls_global_init();
    pid_t helper = fork();
    if (helper < 0) return 2;
    if (!helper) {
        digest_body("head:self test", 5, digest);
        gnutls_global_deinit();
        exit(0);
    }
    waitpid(helper, NULL, 0);
    digest_body(strdup("ping"), 5, digest);
    printf("%02x\n", digest[0]);
    gnutls_global_deinit();
    return 0;
}
