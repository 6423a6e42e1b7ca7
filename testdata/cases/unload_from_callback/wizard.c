int wizard_run(int (*finished)(void)) { return finished() + 1; }
