#include <QCoreApplication>

#include "case.h"

struct Layout : QObject {};

struct ButtonRow : QObject {
    using QObject::QObject;
    int spacing = 4;
};

class FontPicker : public QObject {
    Layout *layout = new Layout;
    ButtonRow *buttons = new ButtonRow(layout);

public:
    using QObject::QObject;
    ~FontPicker() override {
        delete layout;
#ifndef FIXED
        delete buttons;
#endif
    }
};

int main(int argc, char **argv) {
    QCoreApplication app(argc, argv);
    QObject window;
    new FontPicker(&window);
}
