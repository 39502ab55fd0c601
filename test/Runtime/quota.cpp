//===- quota.cpp - Print the CPU quota in mock trees of files -------------===//

#include "../../lib/Runtime/CPU/Quota.h"

#include <iostream>

int main(int argc, char **argv) {
  for (int index = 1; index < argc; ++index) {
    std::filesystem::path root = argv[index];
    std::cout << root.filename().native() << ": "
              << qtensor::runtime::readCPUQuota(root) << '\n';
  }
}
