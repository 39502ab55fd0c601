//===- CreateContext.cpp - Choose the context of a CPU model --------------===//

#include "CPUContext.h"

using namespace qtensor;
using namespace qtensor::runtime;

std::unique_ptr<Context>
runtime::createCPUContext(const Model &model, PerProcess<ThreadPool> *pool) {
  return std::make_unique<CPUContext>(model, pool);
}
