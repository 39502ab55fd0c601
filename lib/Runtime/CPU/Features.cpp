//===- Features.cpp - What a variant needs of the CPU ---------------------===//

#include "Features.h"

#include "../Error.h"

#include <algorithm>
#include <vector>

using namespace qtensor;
using namespace qtensor::runtime;

static std::vector<std::string_view> getNeeds(const qtm::Variant &variant) {
  std::vector<std::string_view> names;
  for (const flatbuffers::String *name : *variant.features())
    names.push_back(name->string_view());
  // The format's default is the baseline of x86.
  if (names.empty())
    names.emplace_back("x86-64");
  return names;
}

void runtime::acquireFeatures(const qtm::Variant &variant) {
  std::span<const Feature> known = getHostFeatures();
  std::vector<const Feature *> present;
  std::string missing;
  for (std::string_view name : getNeeds(variant)) {
    auto feature = std::ranges::find(known, name, &Feature::name);
    if (feature != known.end() && feature->isPresent())
      present.push_back(&*feature);
    else
      missing.append(" ").append(name);
  }
  std::string_view target = variant.target()->string_view();
  if (!missing.empty())
    throw Error(QT_UNSUPPORTED, "{} needs{}", target, missing);

  for (const Feature *feature : present)
    if (auto refusal = feature->request ? feature->request() : std::nullopt)
      throw Error(QT_UNSUPPORTED, "{} needs {}, which Linux refused: {}",
                  target, feature->name, *refusal);
}

PeakLoops runtime::getPeakLoops(const qtm::Variant &variant) {
  std::span<const Feature> known = getHostFeatures();
  std::vector<std::string_view> needs = getNeeds(variant);
  PeakLoops loops{known.front().integerLoop, known.front().floatLoop};
  for (const Feature &feature : known) {
    if (std::ranges::find(needs, feature.name) == needs.end())
      continue;
    if (feature.integerLoop)
      loops.integers = feature.integerLoop;
    if (feature.floatLoop)
      loops.floats = feature.floatLoop;
  }
  return loops;
}
