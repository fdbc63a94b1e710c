#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "artifact/dtype.h"

struct zip;

namespace stoker::artifact {

// A tensor in a .pt2, as a window on one of the archive's files. Tied tensors share the file.
struct StoredTensor {
  std::string file;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  auto operator<=>(const StoredTensor&) const = default;
};

// The zip file that `torch.export.save` writes. Nothing in it is ever unpickled. Every method
// throws `Error`, naming the path, if the file is damaged or is something else.
class Pt2Archive {
 public:
  explicit Pt2Archive(std::filesystem::path path);

  std::string model_json() const;
  std::optional<std::string> extra_file(const std::string& name) const;
  std::map<std::string, StoredTensor> weights() const;
  std::map<std::string, StoredTensor> constants() const;
  // Contiguous, whatever the stored strides are.
  std::string read_elements(const StoredTensor& tensor) const;

 private:
  std::optional<std::string> read(const std::string& name) const;
  std::map<std::string, StoredTensor> tensors_in(const std::string& kind) const;
  [[noreturn]] void fail(const std::string& problem) const;

  std::filesystem::path path_;
  std::unique_ptr<zip, void (*)(zip*)> zip_;
  std::string root_;        // the archive's one top folder, with its slash
  std::string model_name_;  // "model", unless it was packaged under another name
};

// Throws `Error` for a type that Stoker does not know.
DType dtype_from_export_code(int64_t code);

}  // namespace stoker::artifact
