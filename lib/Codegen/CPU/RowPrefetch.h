//===- RowPrefetch.h - Fetch the next block of rows -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_CODEGEN_CPU_ROWPREFETCH_H
#define QTENSOR_LIB_CODEGEN_CPU_ROWPREFETCH_H

#include "../Tiles/KernelRewriter.h"

namespace mlir::qtensor {

/// Fetches those rows of the next block that are short and lie apart, as the
/// tokens of one head do. A processor fetches ahead only along a stream.
void prefetchNextRows(KernelRewriter &kernel);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_CODEGEN_CPU_ROWPREFETCH_H
