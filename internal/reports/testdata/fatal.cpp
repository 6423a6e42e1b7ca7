// Ends with a fatal error of glog's or of Qt's, after an ordinary message. Without either library it just aborts.
#include <cstdlib>
#if defined(GLOG)
#include <glog/logging.h>
#elif defined(QT)
#include <QtGlobal>
#endif

int main(int, char **argv) {
#if defined(GLOG)
    LOG(INFO) << "this is an earlier message";
    LOG(FATAL) << "cannot log in with " << std::getenv("DB_PASSWORD") << " to " << argv[1];
#elif defined(QT)
    qWarning("this is an earlier message");
    qFatal("the pool was closed twice");
#else
    const char *volatile unrelated = "this is an earlier message";
    std::abort();
#endif
}
