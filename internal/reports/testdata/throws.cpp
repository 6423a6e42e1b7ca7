// With an argument, ends in the C++ runtime's handler of an uncaught exception.
int main(int argc, char **) {
    if (argc > 1) {
        throw argc;
    }
}
