#include <lmdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static MDB_env *env;
static MDB_dbi users;
static sem_t looked_up, client_ready, stop_requested;

static void on_term(int signo) { sem_post(&stop_requested); }
static void await(sem_t *sem) { while (sem_wait(sem)) {} }

static void store_open(void) {
    char path[] = "users-XXXXXX";
    MDB_txn *txn;
    MDB_val key = {3, "ada"}, value = {12, "Ada Lovelace"};
    close(mkstemp(path));
    mdb_env_create(&env);
    if (mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600))
        exit(1);
    unlink(path);
    mdb_txn_begin(env, NULL, 0, &txn);
    mdb_dbi_open(txn, NULL, 0, &users);
    mdb_put(txn, users, &key, &value, 0);
    mdb_txn_commit(txn);
}

__attribute__((noinline)) static void send_reply(const MDB_val *value) {
    char line[64];
    int n = snprintf(line, sizeof line, "%.*s\n", (int)value->mv_size, (char *)value->mv_data);
    fwrite(line, 1, n, stdout);
}

static void *serve_request(void *unused) {
    MDB_txn *txn;
    MDB_val key = {3, "ada"}, value;
    if (mdb_txn_begin(env, NULL, MDB_RDONLY, &txn) || mdb_get(txn, users, &key, &value))
        exit(1);
    sem_post(&looked_up);
    await(&client_ready);
    send_reply(&value);
    mdb_txn_abort(txn);
    return NULL;
}

static void drain_requests(pthread_t request) {
    sem_post(&client_ready);
    pthread_join(request, NULL);
}

int main(void) {
    pthread_t request;
    sem_init(&looked_up, 0, 0);
    sem_init(&client_ready, 0, 0);
    sem_init(&stop_requested, 0, 0);
    signal(SIGTERM, on_term);
    store_open();
    pthread_create(&request, NULL, serve_request, NULL);
    await(&looked_up);
    kill(getpid(), SIGTERM); /* stands in for the service manager */
    await(&stop_requested);
#ifdef FIXED
    drain_requests(request);
    mdb_env_close(env);
#else
    mdb_env_close(env);
    drain_requests(request);
#endif
    return 0;
}
