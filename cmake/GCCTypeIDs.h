//===- GCCTypeIDs.h - Let Clang agree with a libMLIR from GCC ---*- C++ -*-===//
//
// MLIR identifies a trait by its name as the compiler spells it, and Clang and
// GCC spell it differently. Code from one then finds no traits on ops from the
// other. Executables happen to escape that by sharing libMLIR's cached IDs, but
// Python extensions do not. This makes Clang use GCC's spelling.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_CMAKE_GCCTYPEIDS_H
#define QTENSOR_CMAKE_GCCTYPEIDS_H

#include "mlir/Support/TypeID.h"

#include <string>

namespace mlir::detail {

/// `TypeID::get<Trait>()` instantiates a trait with a local struct `Empty`.
template <template <typename> class Trait, typename Argument>
class TypeIDResolver<
    Trait<Argument>,
    std::enable_if_t<std::string_view(llvm::getTypeName<Argument>()) ==
                     "Empty">> : public FallbackTypeIDResolver {
public:
  static TypeID resolveTypeID() {
    static constexpr std::string_view spelled =
        llvm::getTypeName<Trait<Argument>>();
    static constexpr std::string_view trait =
        spelled.substr(0, spelled.rfind('<'));
    // The registry keeps a reference to the name, so it is never freed.
    static const TypeID id = registerImplicitTypeID(
        *new std::string(std::string(trait) + "<mlir::TypeID::get<" +
                         std::string(trait) + ">()::Empty>"));
    return id;
  }
};

} // namespace mlir::detail

#endif // QTENSOR_CMAKE_GCCTYPEIDS_H
