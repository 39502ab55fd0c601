/* Takes the model in compiler.mlir through the dialect's C API, and runs it. */

#include "qtensor-c/Compiler.h"
#include "mlir-c/BuiltinTypes.h"
#include "mlir-c/Diagnostics.h"
#include "mlir-c/Pass.h"
#include "qtensor-c/Dialect.h"
#include "qtensor-c/Runtime.h"

#include <stdio.h>

static void printText(MlirStringRef text, void *unused) {
  fwrite(text.data, 1, text.length, stdout);
}

static MlirLogicalResult printDiagnostic(MlirDiagnostic diagnostic,
                                         void *unused) {
  printf("error: ");
  mlirDiagnosticPrint(diagnostic, printText, NULL);
  puts("");
  return mlirLogicalResultSuccess();
}

static void describeType(MlirType type) {
  if (mlirTypeIsNull(type) || !qtensorTypeIsATensor(type)) {
    puts("no tensor");
    return;
  }
  mlirTypePrint(type, printText, NULL);
  printf("\n  of ");
  mlirTypePrint(qtensorTensorTypeGetElementType(type), printText, NULL);
  for (intptr_t index = 0; index < qtensorTensorTypeGetRank(type); ++index) {
    QTensorAxis axis = qtensorTensorTypeGetAxis(type, index);
    printf(", '%.*s' %s%d", (int)axis.name.length, axis.name.data,
           axis.isDynamic ? "up to " : "", (int)axis.size);
  }
  QTensorGrid grid;
  if (qtensorTensorTypeGetGrid(type, &grid) && grid.eps.ptr &&
      qtensorAttributeIsAEps(grid.eps)) {
    QTensorEpsFactor factor = qtensorEpsAttrGetFactor(
        grid.eps, qtensorEpsAttrGetNumFactors(grid.eps) - 1);
    printf(", axis %d ends in step %g, n from %d to %d plus %d",
           (int)factor.axis, factor.steps[factor.numSteps - 1], (int)grid.low,
           (int)grid.high, (int)grid.zeroPoint);
  }
  puts("");
}

static void buildTypes(MlirContext context) {
  MlirLocation loc = mlirLocationUnknownGet(context);
  MlirType byte = mlirIntegerTypeGet(context, 8);
  QTensorAxis axes[] = {{mlirStringRefCreateFromCString("batch"), 64, true},
                        {{NULL, 0}, 2, false}};
  double steps[] = {0.5, 0.25};
  QTensorEpsFactor factor = {1, 2, steps};
  QTensorGrid grid = {qtensorEpsAttrGet(loc, 1, &factor), 1, -8, 7};
  describeType(qtensorTensorTypeGet(loc, 2, axes, byte, &grid));
  describeType(
      qtensorTensorTypeGet(loc, 0, NULL, mlirF32TypeGet(context), NULL));
  describeType(qtensorTensorTypeGet(loc, 1, axes, byte, &grid));
  steps[0] = -1;
  puts(qtensorEpsAttrGet(loc, 1, &factor).ptr ? "an eps" : "no eps");
}

static void runFile(MlirStringRef file, void *unused) {
  qt_model *model = NULL;
  qt_context *runner = NULL;
  float x[] = {0.3f, 1.1f}, y[2];
  qt_tensor input = {x, QT_FLOAT32, 1, {2}}, output = {y, QT_FLOAT32, 1, {2}};
  if (qt_model_load_from_memory(file.data, file.length, &model) ||
      qt_context_create(model, NULL, &runner) ||
      qt_context_run(runner, &input, 1, &output, 1))
    puts(qt_last_error());
  else
    printf("%s gives %g %g\n", qt_model_target(model), y[0], y[1]);
  qt_context_destroy(runner);
  qt_model_destroy(model);
}

static void compileFor(MlirModule module, const char *targets) {
  QTensorCompileOptions options = {mlirStringRefCreateFromCString(targets),
                                   true, false};
  if (mlirLogicalResultIsFailure(
          qtensorCompile(module, options, runFile, NULL)))
    puts("no file");
}

static void runPipeline(MlirModule module, const char *pipeline) {
  MlirPassManager passes = mlirPassManagerCreate(mlirModuleGetContext(module));
  MlirLogicalResult parsed = mlirParsePassPipeline(
      mlirPassManagerGetAsOpPassManager(passes),
      mlirStringRefCreateFromCString(pipeline), printText, NULL);
  MlirOperation root = mlirModuleGetOperation(module);
  if (mlirLogicalResultIsSuccess(parsed) &&
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, root)))
    mlirOperationPrint(root, printText, NULL);
  mlirPassManagerDestroy(passes);
}

int main(int argc, char **argv) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  qtensorRegisterDialects(registry);
  qtensorRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  mlirDialectRegistryDestroy(registry);
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__qtensor__(), context);
  mlirContextAttachDiagnosticHandler(context, printDiagnostic, NULL, NULL);

  buildTypes(context);
  MlirModule module = mlirModuleCreateParseFromFile(
      context, mlirStringRefCreateFromCString(argv[1]));
  compileFor(module, "cpu:neon, cpu:generic");
  compileFor(module, "cpu:abacus");
  runPipeline(module, "builtin.module(qtensor-to-linalg)");
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return 0;
}
