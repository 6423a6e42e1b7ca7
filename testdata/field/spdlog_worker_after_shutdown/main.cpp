#include <pthread.h>
#include <semaphore.h>
#include <spdlog/spdlog.h>

static sem_t started, quit;

static void *upload_loop(void *) {
    spdlog::info("uploader started");
    sem_post(&started);
    sem_wait(&quit);
    spdlog::info("uploader stopped");
    return nullptr;
}

class Uploader {
  public:
    Uploader() {
        sem_init(&started, 0, 0);
        sem_init(&quit, 0, 0);
        pthread_create(&thread_, nullptr, upload_loop, nullptr);
        sem_wait(&started);
    }
    ~Uploader() {
        sem_post(&quit);
        pthread_join(thread_, nullptr);
    }

  private:
    pthread_t thread_;
};

int main() {
#ifdef FIXED
    {
        Uploader uploader;
        spdlog::info("nothing to upload");
    }
#else
    Uploader uploader;
    spdlog::info("nothing to upload");
#endif
    spdlog::shutdown();
    return 0;
}
