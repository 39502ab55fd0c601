//===- Padding.cpp - Bind what makes a model skip padding -----------------===//

#include "qtensor/Compiler/Padding.h"
#include "Padding.h"

using namespace mlir::qtensor;
using namespace qtensor_python;

static PaddingLayout findLayout(const nb::bytes &file, unsigned mask) {
  auto layout = findPaddingLayout({file.c_str(), file.size()}, mask);
  if (!layout)
    raiseError("CompileError", toString(layout.takeError()));
  return std::move(*layout);
}

static nb::bytes mark(const nb::bytes &file, const PaddingLayout &layout) {
  std::string marked = markPadding({file.c_str(), file.size()}, layout);
  return nb::bytes(marked.data(), marked.size());
}

void qtensor_python::bindPadding(nb::module_ &module) {
  nb::class_<PaddedAxes>(module, "PaddedAxes")
      .def_ro("rows", &PaddedAxes::rows)
      .def_ro("positions", &PaddedAxes::positions);
  nb::class_<SizeRange>(module, "SizeRange")
      .def_ro("least", &SizeRange::least)
      .def_ro("bound", &SizeRange::bound);
  nb::class_<PaddingLayout>(module, "PaddingLayout")
      .def_ro("mask", &PaddingLayout::mask)
      .def_ro("inputs", &PaddingLayout::inputs)
      .def_ro("outputs", &PaddingLayout::outputs)
      .def_ro("rows", &PaddingLayout::rows)
      .def_ro("length", &PaddingLayout::length);
  module.def("find_padding_layout", findLayout);
  module.def("mark_padding", mark);
}
