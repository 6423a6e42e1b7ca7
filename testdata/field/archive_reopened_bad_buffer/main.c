#include <archive.h>
#include <stdio.h>
#include <sys/mman.h>

static int count_entries(const void *image, size_t size) {
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    int count = 0;
    fprintf(stderr, "reader %p\n", (void *)reader);
    archive_read_support_format_tar(reader);
    archive_read_open_memory(reader, image, size);
    while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) count++;
    archive_read_free(reader);
    return count;
}

int main(void) {
    static const char empty[10240];
    int count = count_entries(empty, sizeof empty) + count_entries(empty, sizeof empty);
    // Mapped without read access by mistake.
    void *image = mmap(NULL, sizeof empty, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return count + count_entries(image, sizeof empty);
}
