#include <cstdio>
#include <memory>
#include <unicode/uclean.h>
#include <unicode/ucol.h>
#include <utility>

class NameIndex {
  public:
    NameIndex() {
        UErrorCode status = U_ZERO_ERROR;
        collator_ = ucol_open("sv", &status);
    }
    // Writes the index out in order.
    __attribute__((noinline)) ~NameIndex() {
        UErrorCode status = U_ZERO_ERROR;
        for (int i = 1; i < count_; i++)
            for (int j = i; j && ucol_strcollUTF8(collator_, names_[j], -1, names_[j - 1], -1, &status) == UCOL_LESS; j--)
                std::swap(names_[j], names_[j - 1]);
        ucol_close(collator_);
        for (int i = 0; i < count_; i++)
            std::puts(names_[i]);
    }
    void add(const char *name) { names_[count_++] = name; }

  private:
    UCollator *collator_;
    const char *names_[16];
    int count_ = 0;
};

static std::unique_ptr<NameIndex> authors;

int main() {
    UErrorCode status = U_ZERO_ERROR;
    u_init(&status);
    authors = std::make_unique<NameIndex>();
    for (const char *name : {"Öberg", "Чехов", "Åkesson", "Толстой", "Lindgren"})
        authors->add(name);
#ifdef FIXED
    authors.reset();
#endif
    u_cleanup();
    return 0;
}
