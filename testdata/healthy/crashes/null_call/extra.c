int extra_version(void) { return 1; }
