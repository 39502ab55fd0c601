//===- QTensorOps.td - Ops of the qtensor dialect ----------*- tablegen -*-===//

#ifndef QTENSOR_OPS_TD
#define QTENSOR_OPS_TD

include "qtensor/Dialect/QTensor/IR/QTensorCastOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorConstantOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorControlOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorDimOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorMovementOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorNameOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorPointwiseOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorQuantizerOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorReductionOps.td"
include "qtensor/Dialect/QTensor/IR/QTensorSerialOps.td"

#endif // QTENSOR_OPS_TD
