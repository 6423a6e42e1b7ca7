#include <nss.h>
#include <pk11pub.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

static sem_t first_chunk_sent, last_chunk_ready;
static pthread_t uploader;

static void *checksum_upload(void *unused) {
    unsigned char sum[32], nonce[8];
    unsigned length;
    PK11_HashBuf(SEC_OID_SHA256, sum, (const unsigned char *)"head", 4);
    sem_post(&first_chunk_sent);
    sem_wait(&last_chunk_ready);
    PK11Context *digest = PK11_CreateDigestContext(SEC_OID_SHA256);
    PK11_GenerateRandom(nonce, sizeof nonce);
    PK11_DigestBegin(digest);
    PK11_DigestOp(digest, nonce, sizeof nonce);
    PK11_DigestFinal(digest, sum, &length, sizeof sum);
    PK11_DestroyContext(digest, PR_TRUE);
    printf("checksum of %u bytes\n", length);
    return NULL;
}

static void finish_uploads(void) {
    sem_post(&last_chunk_ready);
    pthread_join(uploader, NULL);
}

static void crypto_exit(void) {
    if (NSS_Shutdown() != SECSuccess)
        fputs("NSS is still busy\n", stderr);
}

int main(void) {
    sem_init(&first_chunk_sent, 0, 0);
    sem_init(&last_chunk_ready, 0, 0);
    if (NSS_NoDB_Init(NULL) != SECSuccess)
        return 1;
#ifdef FIXED
    atexit(crypto_exit);
    atexit(finish_uploads);
#else
    atexit(finish_uploads);
    atexit(crypto_exit);
#endif
    pthread_create(&uploader, NULL, checksum_upload, NULL);
    sem_wait(&first_chunk_sent);
    return 0;
}
