#include <QCoreApplication>
#include <QTimer>

#include "case.h"

struct Designer : QObject {
    explicit Designer(QObject *project) {
#ifdef FIXED
        connect(project, &QObject::objectNameChanged, this, [this] { update_title(); });
#else
        connect(project, &QObject::objectNameChanged, [this] { update_title(); });
#endif
    }
    NOINLINE void update_title() { puts(metaObject()->className()); }
};

int main(int argc, char **argv) {
    QCoreApplication app(argc, argv);
    QObject project;
    project.setObjectName("roads");
    (new Designer(&project))->deleteLater();
    QObject::connect(&app, &QCoreApplication::aboutToQuit, [&] { project.setObjectName(""); });
    QTimer::singleShot(20, &app, &QCoreApplication::quit);
    return app.exec();
}
