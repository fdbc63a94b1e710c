#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "artifact/file.h"
#include "client/runtime/instance.h"
#include "client/runtime/tensors.h"
#include "stoker/model.h"
#include "tests/client/runtime/bundle_builder.h"
#include "tests/client/runtime/message_of.h"

namespace stoker::client {

using Floats = std::vector<float>;

inline at::Tensor tensor(const Floats& values) { return at::tensor(c10::ArrayRef(values)); }

inline Floats values(const at::Tensor& tensor) {
  const at::Tensor flat = on_host(tensor.to(c10::kFloat));
  return {flat.data_ptr<float>(), flat.data_ptr<float>() + flat.numel()};
}

inline Floats values(const Value& value) { return values(to_tensor(value)); }

class RuntimeTest : public testing::Test {
 protected:
  RuntimeTest() { setenv("STOKER_CACHE_DIR", path("store").c_str(), /*overwrite=*/1); }

  static std::filesystem::path path(const std::string& name) { return testing::TempDir() + name; }

  // Through a file, and the public interface.
  static Model load(const artifact::Bundle& bundle, LoadOptions options = {}) {
    artifact::write_file(path("net.stk"), encode_bundle(bundle));
    options.device = "sim";
    return Model::load(path("net.stk"), options);
  }

  static std::unique_ptr<Instance> instance(const artifact::Bundle& bundle,
                                            LoadOptions options = {}) {
    if (options.device == "cuda") options.device = "sim";
    return std::make_unique<Instance>(bundle, "net", options);
  }

  BufferId negate(BufferId source, const TensorType& type) {
    const BufferId result = b.buffer(type);
    b.launch("aten.neg.default",
             {b.kernel("const float* x, float* y", "y[i] = -x[i];", {reads(source), fills(result)},
                       artifact::product(type.shape))});
    return result;
  }

  BundleBuilder b;
};

}  // namespace stoker::client
