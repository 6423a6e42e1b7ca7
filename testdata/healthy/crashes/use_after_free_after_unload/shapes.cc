#include "case.h"
#include <string>
#include <vector>
static std::vector<std::string> names{std::string(40, 'a'), std::string(50, 'b')};
