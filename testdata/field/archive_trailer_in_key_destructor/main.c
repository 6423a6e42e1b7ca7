#include <archive.h>
#include <archive_entry.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct shard {
    struct archive *writer;
    size_t stored;
};

static pthread_key_t shard_key;

static la_ssize_t store_block(struct archive *writer, void *client, const void *block, size_t size) {
#ifdef FIXED
    struct shard *shard = client;
#else
    struct shard *shard = pthread_getspecific(shard_key);
#endif
    shard->stored += size;
    return size;
}

static void shard_release(void *value) {
    struct shard *shard = value;
    archive_write_free(shard->writer);
    printf("shard of %zu bytes\n", shard->stored);
    free(shard);
}

static struct shard *current_shard(void) {
    struct shard *shard = pthread_getspecific(shard_key);
    if (shard) return shard;
    shard = calloc(1, sizeof *shard);
    pthread_setspecific(shard_key, shard);
    shard->writer = archive_write_new();
    archive_write_set_format_ustar(shard->writer);
    archive_write_open(shard->writer, shard, NULL, store_block, NULL);
    return shard;
}

static void *pack(void *name) {
    static const char content[12000];
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, sizeof content);
    archive_write_header(current_shard()->writer, entry);
    archive_write_data(current_shard()->writer, content, sizeof content);
    archive_entry_free(entry);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_key_create(&shard_key, shard_release);
    pthread_create(&thread, NULL, pack, "samples.bin");
    return pthread_join(thread, NULL);
}
