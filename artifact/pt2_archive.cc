#include "artifact/pt2_archive.h"

#include <fmt/format.h>
#include <zip.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/file_kind.h"
#include "artifact/json_text.h"

namespace stoker::artifact {
namespace {

// PyTorch stores members as they are. The allowance is for archives that were zipped again.
constexpr uint64_t kMaxExpansion = 1100;
constexpr uint64_t kMaxJsonSize = uint64_t{1} << 30;
// An expanded tensor is larger than its storage.
constexpr uint64_t kMaxExpandedSize = uint64_t{1} << 30;

constexpr std::string_view kAdvice =
    "Write the model with torch.export.save(torch.export.export(model, inputs), \"model.pt2\").";

std::vector<int64_t> integers(const nlohmann::json& list) {
  std::vector<int64_t> values;
  for (const auto& item : list) values.push_back(item.at("as_int").get<int64_t>());
  return values;
}

// How many elements the tensor has, and how many its storage must have. Nothing on overflow.
std::optional<std::pair<uint64_t, uint64_t>> count_and_extent(const StoredTensor& tensor) {
  if (tensor.offset < 0 || tensor.sizes.size() != tensor.strides.size()) return std::nullopt;
  uint64_t count = 1;
  uint64_t extent = static_cast<uint64_t>(tensor.offset) + 1;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    if (tensor.sizes[axis] == 0) return std::pair(0, 0);
    uint64_t reach = 0;
    if (tensor.sizes[axis] < 0 || tensor.strides[axis] < 0 ||
        __builtin_mul_overflow(count, tensor.sizes[axis], &count) ||
        __builtin_mul_overflow(tensor.sizes[axis] - 1, tensor.strides[axis], &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      return std::nullopt;
    }
  }
  return std::pair(count, extent);
}

}  // namespace

DType dtype_from_export_code(int64_t code) {
  for (const DTypeInfo& info : all_dtypes()) {
    if (info.export_code == code) return info.dtype;
  }
  throw Error(fmt::format("Stoker does not know the dtype with export code {}", code));
}

Pt2Archive::Pt2Archive(std::filesystem::path path)
    : path_(std::move(path)), zip_(nullptr, zip_discard) {
  const MappedFile file(path_);
  zip_.reset(zip_open(path_.c_str(), ZIP_RDONLY, nullptr));
  const zip_int64_t members = zip_ ? zip_get_num_entries(zip_.get(), 0) : 0;
  for (zip_int64_t index = 0; index < members; ++index) {
    const char* const raw_name = zip_get_name(zip_.get(), index, ZIP_FL_ENC_RAW);
    const std::filesystem::path name = raw_name ? raw_name : "";
    if (name.parent_path().filename() != "models" || name.extension() != ".json") continue;
    if (!model_name_.empty()) fail("it holds several models. Save each in a file of its own.");
    root_ = (name.parent_path().parent_path() / "").string();
    model_name_ = name.stem().string();
  }
  if (model_name_.empty()) {
    const std::string kind = describe_file_kind(file.bytes());
    if (kind == "a torch.export archive") fail("it is damaged, or holds no exported program.");
    throw Error(fmt::format("{} is not a torch.export archive: it is {}.\n{}", path_.string(), kind,
                            kAdvice));
  }
  if (read("byteorder").value_or("little") != "little") fail("it is not little-endian.");
}

void Pt2Archive::fail(const std::string& problem) const {
  throw Error(fmt::format("cannot read {}: {}", path_.string(), problem));
}

std::optional<std::string> Pt2Archive::read(const std::string& name) const {
  zip_stat_t status;
  if (zip_stat(zip_.get(), (root_ + name).c_str(), ZIP_FL_ENC_RAW, &status) != 0) {
    return std::nullopt;
  }
  if (status.comp_size > std::filesystem::file_size(path_) ||
      status.size / kMaxExpansion > status.comp_size ||
      (name.ends_with(".json") && status.size > kMaxJsonSize)) {
    fail(name + " claims a size that it cannot have.");
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(zip_.get(), status.index, 0), zip_fclose);
  // Asking for one byte more reaches the end, where libzip checks the CRC.
  std::string bytes(status.size + 1, '\0');
  char extra = 0;
  if (!member ||
      zip_fread(member.get(), bytes.data(), bytes.size()) !=
          static_cast<zip_int64_t>(status.size) ||
      zip_fread(member.get(), &extra, 1) != 0) {
    fail(name + " is damaged.");
  }
  bytes.pop_back();
  return bytes;
}

std::string Pt2Archive::model_json() const {
  std::optional<std::string> text = read("models/" + model_name_ + ".json");
  if (!text) fail("its list of members is damaged.");
  return std::move(*text);
}

std::optional<std::string> Pt2Archive::extra_file(const std::string& name) const {
  return read("extra/" + name);
}

std::map<std::string, StoredTensor> Pt2Archive::weights() const { return tensors_in("weights"); }

std::map<std::string, StoredTensor> Pt2Archive::constants() const {
  return tensors_in("constants");
}

std::map<std::string, StoredTensor> Pt2Archive::tensors_in(const std::string& kind) const {
  const std::string folder = "data/" + kind + "/";
  const std::optional<std::string> text =
      read(fmt::format("{}{}_{}_config.json", folder, model_name_, kind));
  if (!text) fail(fmt::format("it has no list of {}. Export it with PyTorch 2.11 or later.", kind));
  std::map<std::string, StoredTensor> tensors;
  try {
    const nlohmann::json config = parse_json(*text);
    for (const auto& [name, entry] : config.at("config").items()) {
      if (entry.at("use_pickle").get<bool>()) {
        throw Error(name +
                    " is stored as a pickle, which Stoker never loads. Make it a plain "
                    "tensor before the export.");
      }
      const auto& meta = entry.at("tensor_meta");
      tensors[name] = {.file = folder + entry.at("path_name").get<std::string>(),
                       .dtype = dtype_from_export_code(meta.at("dtype").get<int64_t>()),
                       .sizes = integers(meta.at("sizes")),
                       .strides = integers(meta.at("strides")),
                       .offset = meta.at("storage_offset").at("as_int").get<int64_t>()};
    }
  } catch (const nlohmann::json::exception& error) {
    fail(fmt::format("its list of {} is damaged: {}", kind, error.what()));
  } catch (const Error& error) {
    fail(error.what());
  }
  return tensors;
}

std::string Pt2Archive::read_elements(const StoredTensor& tensor) const {
  const auto measured = count_and_extent(tensor);
  if (!measured) fail(tensor.file + " has impossible sizes.");
  const auto [count, extent] = *measured;
  if (count == 0) return {};
  std::optional<std::string> storage = read(tensor.file);
  if (!storage || storage->empty()) {
    fail("it does not hold the values of " + tensor.file + ". Give weights as a safetensors file.");
  }
  const size_t item_size = size_of(tensor.dtype);
  if (extent > storage->size() / item_size) fail(tensor.file + " is shorter than its tensor.");
  if (count > std::max<uint64_t>(storage->size(), kMaxExpandedSize) / item_size) {
    fail(tensor.file + " is expanded to more than 1 GiB.");
  }

  // The trailing axes that lie next to each other are copied as one run.
  size_t outer_rank = tensor.sizes.size();
  int64_t run = 1;
  while (outer_rank > 0 &&
         (tensor.strides[outer_rank - 1] == run || tensor.sizes[outer_rank - 1] == 1)) {
    run *= tensor.sizes[--outer_rank];
  }
  if (outer_rank == 0 && storage->size() == count * item_size) return std::move(*storage);
  std::string elements(count * item_size, '\0');
  for (uint64_t first = 0; first < count; first += run) {
    uint64_t source = tensor.offset;
    uint64_t rest = first / run;
    for (size_t axis = outer_rank; axis-- > 0; rest /= tensor.sizes[axis]) {
      source += rest % tensor.sizes[axis] * tensor.strides[axis];
    }
    std::memcpy(&elements[first * item_size], &(*storage)[source * item_size], run * item_size);
  }
  return elements;
}

}  // namespace stoker::artifact
