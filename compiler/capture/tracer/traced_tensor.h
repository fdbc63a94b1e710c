#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/UndefinedTensorImpl.h>

#include <memory>
#include <string>
#include <vector>

#include "artifact/program.h"
#include "compiler/capture/tracer/size_ledger.h"

namespace stoker::compiler {

using TensorHandle = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

// What a traced function holds in place of a tensor. It has no storage, so values cannot reach the
// function except through an operator, and it tells the ledger of each size that it hands out.
class TracedTensor final : public c10::TensorImpl {
 public:
  struct Contents {
    TensorHandle real;
    artifact::BufferId buffer = 0;
    artifact::Shape shape;
    std::string label;  // "the input x", "the result of aten.relu.default"
    std::shared_ptr<SizeLedger> ledger;
    c10::Device device = c10::kCPU;  // what the function is told
  };

  explicit TracedTensor(Contents contents);

  const Contents& contents() const { return contents_; }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion&,
                                                         bool) const override;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&&,
                                                         bool) const override;
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>&) override;

 private:
  int64_t size_custom(int64_t dim) const override;
  c10::IntArrayRef sizes_custom() const override;
  int64_t numel_custom() const override;
  c10::IntArrayRef strides_custom() const override;
  int64_t storage_offset_custom() const override;
  c10::SymIntArrayRef sym_sizes_custom() const override;
  c10::SymInt sym_numel_custom() const override;
  c10::SymIntArrayRef sym_strides_custom() const override;
  c10::SymInt sym_storage_offset_custom() const override;
  c10::Device device_custom() const override { return contents_.device; }

  int64_t leak(const artifact::Expr& size, const std::string& call) const;
  void leak_layout(const std::string& call) const;

  Contents contents_;
  std::vector<c10::SymInt> symbolic_sizes_;
};

}  // namespace stoker::compiler
