void session_open(void);
void store_put(int slot, int value);

int main(void) {
    store_put(0, 1);
    session_open();
    return 0;
}
