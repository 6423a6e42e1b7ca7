#include <cstdio>
#include <cstdlib>
#include <ft2build.h>
#include FT_FREETYPE_H

class Font {
  public:
    Font(FT_Library library, const char *path) {
        if (FT_New_Face(library, path, 0, &face_))
            std::exit(1);
        FT_Set_Pixel_Sizes(face_, 0, 16);
    }
    __attribute__((noinline)) ~Font() {
        if (FT_Done_Face(face_))
            std::fputs("cannot close font\n", stderr);
    }
    long width(const char *text) {
        long total = 0;
        for (; *text; text++)
            if (!FT_Load_Char(face_, *text, FT_LOAD_RENDER))
                total += face_->glyph->advance.x >> 6;
        return total;
    }

  private:
    FT_Face face_;
};

static const char body_font[] = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf";

int main() {
    FT_Library library;
    if (FT_Init_FreeType(&library))
        return 1;
#ifdef FIXED
    std::printf("%ld px\n", Font(library, body_font).width("Game over"));
#else
    Font font(library, body_font);
    std::printf("%ld px\n", font.width("Game over"));
#endif
    FT_Done_FreeType(library);
    return 0;
}
