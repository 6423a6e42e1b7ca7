#include <string>

std::string search_paths[2] = {std::string(100, 'a'), std::string(100, 'b')};
