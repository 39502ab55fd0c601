//===- SampleInputs.cpp - Inputs to time a model on -----------------------===//

#include "SampleInputs.h"

#include "Timing.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

using namespace qtensor;

/// Lowers `sizes`, which are sizes of `inputs`, as far as the model allows.
static void shrink(const qt_model *model, const std::vector<qt_tensor> &inputs,
                   const std::vector<int64_t *> &sizes, int64_t bound) {
  std::vector<qt_tensor> outputs(qt_model_num_outputs(model));
  for (int64_t tried = 1;; tried *= 2) {
    for (int64_t *size : sizes)
      *size = std::min(tried, bound);
    if (tried >= bound ||
        qt_model_infer_outputs(model, inputs.data(), inputs.size(),
                               outputs.data(), outputs.size()) == QT_OK)
      return;
  }
}

std::vector<Array> qtensor::makeSampleInputs(const qt_model *model) {
  std::vector<qt_tensor> tensors(qt_model_num_inputs(model));
  // Axes that must have one size have one bound, and usually one name.
  std::map<int64_t, std::vector<int64_t *>> byBound;
  std::map<std::pair<std::string_view, int64_t>, std::vector<int64_t *>> byName;
  for (size_t index = 0; index < tensors.size(); ++index) {
    qt_tensor_info info;
    check(qt_model_input_info(model, index, &info));
    tensors[index].dtype = info.dtype;
    tensors[index].rank = info.rank;
    int64_t *size = tensors[index].shape;
    for (const qt_axis_info &axis : std::span(info.axes, info.rank)) {
      *size = axis.size;
      if (axis.is_dynamic)
        byBound[axis.size].push_back(size);
      if (axis.is_dynamic && axis.name)
        byName[{axis.name, axis.size}].push_back(size);
      ++size;
    }
  }
  for (const auto &[bound, sizes] : byBound)
    shrink(model, tensors, sizes, bound);
  for (const auto &[key, sizes] : byName)
    shrink(model, tensors, sizes, *sizes.front());

  std::vector<Array> inputs;
  for (const qt_tensor &tensor : tensors)
    inputs.emplace_back(tensor.dtype,
                        std::vector(tensor.shape, tensor.shape + tensor.rank));
  return inputs;
}

void qtensor::fillInputs(std::vector<Array> &inputs, Fill fill) {
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  for (Array &input : inputs) {
    std::uniform_int_distribution<int32_t> integers(
        input.dtype == QT_BOOL ? 0 : INT32_MIN,
        input.dtype == QT_BOOL ? 1 : INT32_MAX);
    size_t width = qt_dtype_size(input.dtype);
    for (size_t start = 0; start < input.bytes.size(); start += width) {
      // A narrower integer takes the low bytes, which come first.
      int64_t integer = fill == Fill::Ones;
      auto real = static_cast<float>(integer);
      if (fill == Fill::Random) {
        integer = integers(generator);
        real = normal(generator);
      }
      if (input.dtype == QT_FLOAT32)
        std::memcpy(&input.bytes[start], &real, width);
      else
        std::memcpy(&input.bytes[start], &integer, width);
    }
  }
}
