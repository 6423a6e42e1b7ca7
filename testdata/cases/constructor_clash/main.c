int decode(void);

int main(void) { return decode(); }
