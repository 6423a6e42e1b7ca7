int text_tab_width(void) { return 8; }

int text_indent(int level) { return level * text_tab_width(); }

int text_first(const char *text) { return text[0]; }
