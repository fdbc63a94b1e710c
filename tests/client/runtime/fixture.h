#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/tensor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "artifact/file.h"
#include "client/runtime/tensors.h"
#include "stoker/model.h"
#include "tests/client/runtime/bundle_builder.h"

namespace stoker::client {

using Floats = std::vector<float>;

inline at::Tensor tensor(const Floats& values) { return at::tensor(c10::ArrayRef(values)); }

inline Floats values(const at::Tensor& tensor) {
  const at::Tensor flat = on_host(tensor.to(c10::kFloat));
  return {flat.data_ptr<float>(), flat.data_ptr<float>() + flat.numel()};
}

template <class Exception = Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "no error";
}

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

  BundleBuilder b;
};

}  // namespace stoker::client
