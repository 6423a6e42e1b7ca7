#include <glib.h>
#include <semaphore.h>
#include <stdlib.h>

static GThreadPool *pool;
static GHashTable *cache;
static GMutex cache_lock;
static sem_t decoding, cancelled;

static void make_thumbnail(gpointer path, gpointer unused) {
    sem_post(&decoding);
    sem_wait(&cancelled); /* a slow decode, cut short at exit */
    g_mutex_lock(&cache_lock);
    g_hash_table_insert(cache, path, "placeholder");
    g_mutex_unlock(&cache_lock);
    g_print("%s done\n", (char *)path);
}

static void thumbnailer_finish(void) {
#ifdef FIXED
    sem_post(&cancelled);
    g_thread_pool_free(pool, TRUE, TRUE);
    g_mutex_lock(&cache_lock);
#else
    g_mutex_lock(&cache_lock);
    sem_post(&cancelled);
    g_thread_pool_free(pool, TRUE, TRUE);
#endif
    g_clear_pointer(&cache, g_hash_table_unref);
    g_mutex_unlock(&cache_lock);
}

int main(void) {
    sem_init(&decoding, 0, 0);
    sem_init(&cancelled, 0, 0);
    cache = g_hash_table_new(g_str_hash, g_str_equal);
    pool = g_thread_pool_new(make_thumbnail, NULL, 1, TRUE, NULL);
    atexit(thumbnailer_finish);
    g_thread_pool_push(pool, "holiday.png", NULL);
    sem_wait(&decoding);
    return 0;
}
