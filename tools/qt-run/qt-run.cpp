//===- qt-run.cpp - Run, time or describe a .qtm file ---------------------===//

#include "Npy.h"
#include "SampleInputs.h"
#include "Timing.h"
#include "qtensor/Support/AtomicFile.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <fstream>
#include <getopt.h>
#include <iostream>
#include <memory>
#include <optional>
#include <span>

using namespace qtensor;

constexpr std::string_view kUsage =
    R"(usage: qt-run MODEL.qtm [OPTION...]

  --input FILE.npy   an input; once for each
  --output FILE.npy  where to write an output; once for each
  --entry NAME       the entry to run or describe (default: the first)
  --threads N        the number of threads (default: one for each CPU)
  --bench            time the model, on made-up inputs unless some are given
  --profile          likewise, and print each launch's time, limits and module
  --info             print the model's target and signature
  --version          print qtensor's version
)";

namespace {
struct Options {
  std::string modelPath;
  std::vector<std::string> inputPaths;
  std::vector<std::string> outputPaths;
  std::optional<std::string> entry;
  int32_t threads = 0;
  bool bench = false;
  bool profile = false;
  bool info = false;
  bool help = false;
  bool version = false;

  bool isTimed() const { return bench || profile; }
  bool runs() const { return !info || isTimed() || !inputPaths.empty(); }
};

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;
} // namespace

static int32_t parseThreads(std::string_view text) {
  int32_t threads = 0;
  if (std::from_chars(text.begin(), text.end(), threads).ptr != text.end() ||
      threads < 1)
    throw std::runtime_error(
        std::format("--threads must be a positive number, but is '{}'", text));
  return threads;
}

static Options parseOptions(int argc, char **argv) {
  const option flags[] = {{"input", required_argument, nullptr, 'i'},
                          {"output", required_argument, nullptr, 'o'},
                          {"entry", required_argument, nullptr, 'e'},
                          {"threads", required_argument, nullptr, 't'},
                          {"bench", no_argument, nullptr, 'b'},
                          {"profile", no_argument, nullptr, 'p'},
                          {"info", no_argument, nullptr, 'n'},
                          {"help", no_argument, nullptr, 'h'},
                          {"version", no_argument, nullptr, 'v'},
                          {}};
  Options options;
  for (int flag; (flag = getopt_long(argc, argv, "h", flags, nullptr)) != -1;) {
    if (flag == 'i')
      options.inputPaths.emplace_back(optarg);
    else if (flag == 'o')
      options.outputPaths.emplace_back(optarg);
    else if (flag == 'e')
      options.entry = optarg;
    else if (flag == 't')
      options.threads = parseThreads(optarg);
    else if (flag == '?')
      throw std::runtime_error("see qt-run --help");
    options.bench |= flag == 'b';
    options.profile |= flag == 'p';
    options.info |= flag == 'n';
    options.help |= flag == 'h';
    options.version |= flag == 'v';
  }
  if (optind + 1 == argc)
    options.modelPath = argv[optind];
  else if (!options.help && !options.version)
    throw std::runtime_error("expected one model file; see qt-run --help");
  return options;
}

static void printTensors(const qt_model *model, const char *what, size_t count,
                         decltype(qt_model_input_info) getInfo,
                         decltype(qt_model_state_name) getName = nullptr) {
  for (size_t index = 0; index < count; ++index) {
    qt_tensor_info info;
    check(getInfo(model, index, &info));
    std::cout << std::format("{} {}: {} [", what,
                             getName ? getName(model, index)
                                     : std::to_string(index),
                             qt_dtype_name(info.dtype));
    for (const qt_axis_info &axis : std::span(info.axes, info.rank))
      std::cout << (&axis == info.axes ? "" : ", ")
                << (axis.name ? std::format("{}: ", axis.name) : "")
                << (axis.is_dynamic ? "up to " : "") << axis.size;
    std::cout << "]\n";
  }
}

static void printEntries(const qt_model *model) {
  size_t count = qt_model_num_entries(model);
  if (count == 1)
    return;
  for (size_t index = 0; index < count; ++index)
    std::cout << (index == 0 ? "entries: " : ", ")
              << qt_model_name(qt_model_entry(model, index));
  std::cout << "\nentry: " << qt_model_name(model) << '\n';
}

static void verifyNothingIsOverwritten(const Options &options) {
  auto refuse = [](const std::string &output, const char *what,
                   const std::string &other) {
    if (qtfile::isSameFile(output, other))
      throw std::runtime_error(std::format(
          "the output '{}' would overwrite the {} '{}'", output, what, other));
  };
  std::span outputs(options.outputPaths);
  for (size_t index = 0; index < outputs.size(); ++index) {
    refuse(outputs[index], "model", options.modelPath);
    for (const std::string &input : options.inputPaths)
      refuse(outputs[index], "input", input);
    // A stream gets one array after another.
    for (const std::string &earlier : outputs.first(index))
      if (!qtfile::isStream(earlier) || !qtfile::isStream(outputs[index]))
        refuse(outputs[index], "output", earlier);
  }
}

/// Fills `inputs`, which `run` reads, with values that pass the model's checks.
static void runOnSamples(const Run &run, std::vector<Array> &inputs) {
  for (Fill fill : {Fill::Random, Fill::Ones, Fill::Zeros}) {
    fillInputs(inputs, fill);
    if (qt_status status = run.tryOnHost(); status != QT_INVALID_ARGUMENT)
      return check(status);
  }
  throw std::runtime_error(
      std::format("the model takes neither random inputs, ones nor zeros, so "
                  "give it some with --input: {}",
                  qt_last_error()));
}

static void noteShapes(const std::vector<Array> &inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    std::string sizes;
    for (int64_t size : inputs[index].shape)
      sizes += std::format("{}{}", sizes.empty() ? "" : ", ", size);
    std::cerr << std::format("qt-run: note: input {} has shape [{}]\n", index,
                             sizes);
  }
}

static std::vector<qt_tensor> viewAll(std::vector<Array> &arrays) {
  std::vector<qt_tensor> tensors;
  for (Array &array : arrays) {
    if (array.shape.size() > QT_MAX_RANK)
      throw std::runtime_error("an input has too many axes");
    qt_tensor &tensor = tensors.emplace_back();
    tensor.data = array.bytes.data();
    tensor.dtype = array.dtype;
    tensor.rank = static_cast<int32_t>(array.shape.size());
    std::ranges::copy(array.shape, tensor.shape);
  }
  return tensors;
}

static void runModel(const qt_model *model, const Options &options) {
  size_t numOutputs = qt_model_num_outputs(model);
  if (options.outputPaths.size() != numOutputs &&
      !(options.isTimed() && options.outputPaths.empty()))
    throw std::runtime_error(
        std::format("the model has {} outputs, but --output was given {} times",
                    numOutputs, options.outputPaths.size()));

  std::vector<Array> inputs, outputs;
  std::ranges::transform(options.inputPaths, std::back_inserter(inputs),
                         readNpy);
  bool usesSamples = options.isTimed() && inputs.empty();
  if (usesSamples) {
    inputs = makeSampleInputs(model);
    noteShapes(inputs);
  }
  std::vector<qt_tensor> in = viewAll(inputs), out(numOutputs);
  check(qt_model_infer_outputs(model, in.data(), in.size(), out.data(),
                               out.size()));
  for (const qt_tensor &tensor : out)
    outputs.emplace_back(tensor.dtype,
                         std::vector(tensor.shape, tensor.shape + tensor.rank));
  out = viewAll(outputs);

  bool isOnGPU = qt_model_device(model) != QT_NO_DEVICE;
  qt_pool *newPool = nullptr;
  check(qt_pool_create(isOnGPU ? 1 : options.threads, &newPool));
  Owner<qt_pool> pool(newPool, qt_pool_destroy);
  qt_context *newContext = nullptr;
  check(qt_context_create(model, pool.get(), &newContext));
  Owner<qt_context> context(newContext, qt_context_destroy);

  qt_state *newState = nullptr;
  if (qt_model_num_states(model) != 0)
    check(qt_state_create(model, &newState));
  Owner<qt_state> state(newState, qt_state_destroy);
  check(qt_context_set_state(context.get(), state.get()));

  Run run{model, context.get(), state.get(), in, out};
  if (usesSamples)
    runOnSamples(run, inputs);
  else
    run.onHost();
  if (options.bench && isOnGPU)
    benchmarkGPU(run);
  else if (options.bench)
    benchmarkCPU(run, qt_pool_threads(pool.get()));
  if (options.profile)
    printProfile(run);
  for (size_t index = 0; index < options.outputPaths.size(); ++index)
    writeNpy(options.outputPaths[index], outputs[index]);
}

static Owner<qt_model> loadModel(const Options &options) {
  qt_model *model = nullptr;
  qt_status status = qt_model_load(options.modelPath.c_str(), &model);
  if (status == QT_UNSUPPORTED && !options.runs()) {
    // A file can be described on a machine that cannot run it.
    std::string reason = qt_last_error();
    std::ifstream file(options.modelPath, std::ios::binary);
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    status = qt_model_inspect(bytes.data(), bytes.size(), &model);
    if (status == QT_OK)
      std::cerr << "qt-run: warning: " << reason << '\n';
  }
  check(status);
  return {model, qt_model_destroy};
}

int main(int argc, char **argv) try {
  Options options = parseOptions(argc, argv);
  if (options.help || options.version) {
    std::cout << (options.help ? kUsage : "qtensor " QTENSOR_VERSION "\n");
    return EXIT_SUCCESS;
  }
  verifyNothingIsOverwritten(options);
  Owner<qt_model> model = loadModel(options);
  const qt_model *loaded = model.get();
  if (options.entry)
    check(qt_model_find_entry(model.get(), options.entry->c_str(), &loaded));
  if (options.info) {
    std::cout << "target: " << qt_model_target(loaded) << '\n';
    printEntries(loaded);
    printTensors(loaded, "input", qt_model_num_inputs(loaded),
                 qt_model_input_info);
    printTensors(loaded, "output", qt_model_num_outputs(loaded),
                 qt_model_output_info);
    printTensors(loaded, "state", qt_model_num_states(loaded),
                 qt_model_state_info, qt_model_state_name);
  }
  if (options.runs())
    runModel(loaded, options);
  return EXIT_SUCCESS;
} catch (const std::exception &error) {
  std::cerr << "qt-run: error: " << error.what() << '\n';
  return EXIT_FAILURE;
}
