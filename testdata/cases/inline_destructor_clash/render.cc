#include "case.h"

#ifdef FIXED
namespace render {
#endif
struct Options {
    long width = 640;
    NOINLINE ~Options() { printf("width %ld\n", width); }
};
Options render_options;
#ifdef FIXED
}
using render::render_options;
#endif

long render_width() { return render_options.width; }
