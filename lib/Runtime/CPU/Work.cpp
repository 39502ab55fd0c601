//===- Work.cpp - What a launch has to do ---------------------------------===//

#include "Work.h"

using namespace qtensor;
using namespace qtensor::runtime;

Work runtime::countWork(const qtm::Variant &variant, uint32_t launch,
                        std::span<Frame *const> frames) {
  const qtm::Work *formulas = variant.launches()->Get(launch)->work();
  if (!formulas)
    return {};
  auto add = [&](const auto *terms) {
    double sum = 0;
    for (const Frame *frame : frames) {
      for (const qtm::Size *term : *terms) {
        auto product = static_cast<double>(term->factor());
        for (uint32_t symbol : *term->symbols())
          product *= static_cast<double>(frame->getSizes().getValues()[symbol]);
        sum += product;
      }
    }
    return sum;
  };
  Work work{.integerProducts = add(formulas->integer_products()),
            .floatProducts = add(formulas->float_products()),
            .tensorBytes = add(formulas->bytes())};
  // A launch without products may read little of a constant, such as a table.
  if (work.integerProducts + work.floatProducts == 0)
    return work;
  for (const qtm::Buffer *buffer : *variant.launches()->Get(launch)->buffers())
    if (buffer->space() == qtm::Space::Constant)
      work.weightBytes += static_cast<double>(
          variant.constants()->Get(buffer->index())->size());
  return work;
}
