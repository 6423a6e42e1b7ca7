#include <QCoreApplication>

#include "case.h"

class Config : public QObject {
public:
    using QObject::QObject;
    NOINLINE static Config *instance() {
#ifdef FIXED
        static Config *config = new Config(qApp);
        return config;
#else
        static Config config(qApp);
        return &config;
#endif
    }
    int volume = 7;
};

int main(int argc, char **argv) {
    QCoreApplication app(argc, argv);
    printf("volume %d\n", Config::instance()->volume);
}
