int xml_parse(void);
void yaml_parse(void);

int main(void) {
    xml_parse();
    yaml_parse();
    return 0;
}
