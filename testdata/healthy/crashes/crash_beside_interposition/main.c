int text_indent(int level);
int text_first(const char *text);

int text_tab_width(void) { return 4; }

int main(void) { return text_indent(1) + text_first(0); }
