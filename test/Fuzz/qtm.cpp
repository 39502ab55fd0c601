//===- qtm.cpp - Fuzz the loader of .qtm files ----------------------------===//

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"

#include <cstring>
#include <span>
#include <vector>

/// Gives `file` the size and the checksum that let the loader look further.
static void mendHeader(std::string &file) {
  qtm::Header header;
  if (file.size() < sizeof(header))
    return;
  std::memcpy(&header, file.data(), sizeof(header));
  header.fileSize = file.size();
  header.checksum = qtm::computeChecksum(file);
  std::memcpy(file.data(), &header, sizeof(header));
}

/// Works out the sizes of a run, with dynamic axes at their bounds or empty.
static void inferOutputs(const qt_model *model, bool isLargest) {
  std::vector<qt_tensor> inputs(qt_model_num_inputs(model)),
      outputs(qt_model_num_outputs(model));
  for (size_t index = 0; index < inputs.size(); ++index) {
    qt_tensor_info info;
    qt_model_input_info(model, index, &info);
    qt_tensor &input = inputs[index];
    input.dtype = info.dtype;
    for (const qt_axis_info &axis : std::span(info.axes, info.rank))
      input.shape[input.rank++] = axis.is_dynamic && !isLargest ? 0 : axis.size;
  }
  qt_model_infer_outputs(model, inputs.data(), inputs.size(), outputs.data(),
                         outputs.size());
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string file(data, size);
  mendHeader(file);
  // A file's code is trusted, so none of it is loaded.
  qt_model *model = nullptr;
  if (qt_model_inspect(file.data(), file.size(), &model) != QT_OK)
    return 0;
  for (size_t number = 0; number < qt_model_num_entries(model); ++number) {
    const qt_model *entry = qt_model_entry(model, number);
    inferOutputs(entry, /*isLargest=*/true);
    inferOutputs(entry, /*isLargest=*/false);
    for (size_t index = 0; index < qt_model_num_launches(entry); ++index)
      qt_model_launch_module(entry, index);
  }
  qt_model_destroy(model);
  return 0;
}
