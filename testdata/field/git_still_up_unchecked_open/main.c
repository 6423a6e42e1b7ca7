#include <git2.h>
#include <stdio.h>

static void print_version(void) {
    int major, minor, patch;
    git_libgit2_init();
    git_libgit2_version(&major, &minor, &patch);
    printf("libgit2 %d.%d.%d\n", major, minor, patch);
    git_libgit2_shutdown();
}

int main(void) {
    git_signature *author = NULL;
    git_libgit2_init();
    print_version();
    git_signature_from_buffer(&author, "no address here");
    printf("author %s\n", author->name);
    git_signature_free(author);
    return git_libgit2_shutdown();
}
