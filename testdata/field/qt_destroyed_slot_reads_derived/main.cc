#include <QMap>
#include <QObject>

#include "case.h"

struct Region : QObject {
    QString id = QString::number(1234567);
    NOINLINE ~Region() override {}
};

struct World : QObject {
    QMap<QString, Region *> regions;

    void add(Region *region) {
        regions[region->id] = region;
#ifdef FIXED
        connect(region, &QObject::destroyed, this, [this, id = region->id] { remove_region(id); });
#else
        connect(region, &QObject::destroyed, this, [this, region] { remove_region(region->id); });
#endif
    }
    NOINLINE void remove_region(const QString &id) { printf("removed %d\n", regions.remove(id)); }
    NOINLINE void clear() {
        QList<Region *> all = regions.values();
        regions.clear();
        regions["grid"] = nullptr;
        qDeleteAll(all);
    }
};

int main() {
    World world;
    world.add(new Region);
    world.clear();
}
