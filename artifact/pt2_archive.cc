#include "artifact/pt2_archive.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/file_kind.h"
#include "artifact/json_text.h"

namespace stoker::artifact {
namespace {

constexpr uint64_t kMaxJsonSize = uint64_t{1} << 30;
// An expanded tensor is larger than its storage.
constexpr uint64_t kMaxExpandedSize = uint64_t{1} << 30;
constexpr uint64_t kMaxCompression = 100;
constexpr size_t kMaxRank = 64;

std::string advice_for(std::string_view kind) {
  const auto is = [&](std::string_view word) { return kind.find(word) != std::string_view::npos; };
  if (is("cut short") || is("LFS")) return "Copy or download it again.";
  if (is("bundle")) return "It is compiled already: give it to `stoker run` or `stoker inspect`.";
  const char* const first =
      is("pickle") || is("safetensors") ? "Stoker needs the model's graph, not its weights. Build "
                                          "the model in Python, then write it"
      : is("ONNX") || is("TorchScript") || is("AOTInductor")
          ? "Go back to the PyTorch module that it was made from, and write that"
          : "Write the model";
  return fmt::format(
      "{} with\ntorch.export.save(torch.export.export(model, inputs), \"model.pt2\").", first);
}

std::vector<int64_t> integers(const nlohmann::json& list) {
  if (list.size() > kMaxRank) throw Error("a tensor has more than 64 dimensions");
  std::vector<int64_t> values;
  for (const auto& item : list_in(list)) {
    if (values.emplace_back(integer_in(item.at("as_int"))) < 0) {
      throw Error("a tensor has a negative size or stride");
    }
  }
  return values;
}

// How many elements the tensor has, and how many its storage must have. Nothing on overflow.
std::optional<std::pair<uint64_t, uint64_t>> count_and_extent(const StoredTensor& tensor) {
  if (tensor.offset < 0 || tensor.sizes.size() != tensor.strides.size()) return std::nullopt;
  int64_t count = 1;  // leaves zeros out, since the strides of an empty tensor must fit too
  uint64_t extent = static_cast<uint64_t>(tensor.offset) + 1;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    const int64_t size = std::max<int64_t>(tensor.sizes[axis], 1);
    uint64_t reach = 0;
    if (tensor.sizes[axis] < 0 || tensor.strides[axis] < 0 ||
        __builtin_mul_overflow(count, size, &count) ||
        __builtin_mul_overflow(size - 1, tensor.strides[axis], &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      return std::nullopt;
    }
  }
  return std::pair(std::ranges::count(tensor.sizes, 0) > 0 ? 0 : count, extent);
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
  std::set<std::string_view> names;
  for (zip_int64_t index = 0; index < members; ++index) {
    const char* const raw_name = zip_get_name(zip_.get(), index, ZIP_FL_ENC_RAW);
    if (!raw_name) continue;
    // Zip readers disagree about which of the two counts.
    if (!names.insert(raw_name).second) fail(fmt::format("it holds {} twice.", raw_name));
    const std::filesystem::path name = raw_name;
    const std::filesystem::path root = name.parent_path().parent_path();
    if (name.parent_path().filename() != "models" || name.extension() != ".json" ||
        root.has_parent_path())
      continue;
    if (!model_name_.empty()) fail("it holds several models. Save each in a file of its own.");
    root_ = (root / "").string();
    model_name_ = name.stem().string();
  }
  if (model_name_.empty()) {
    const std::string kind = describe_file_kind(file.bytes());
    if (kind == "a torch.export archive") fail("it is damaged, or holds no exported program.");
    throw Error(fmt::format("{} is not a torch.export archive: it is {}.\n{}", path_.string(), kind,
                            advice_for(kind)));
  }
  if (const std::string version = read("archive_version").value_or("0"); version != "0") {
    fail(
        fmt::format("it has archive version {:?}, but this Stoker reads version 0. Upgrade Stoker.",
                    version.substr(0, 20)));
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
  const bool is_tensor = name.starts_with("data/") && !name.ends_with(".json");
  if (!is_tensor && status.size > kMaxJsonSize) fail(name + " is larger than 1 GiB.");
  if (status.size > kMaxExpandedSize && status.size / kMaxCompression > status.comp_size) {
    fail(name + " is larger than 1 GiB, and claims to be compressed more than 100 times.");
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(zip_.get(), status.index, 0), zip_fclose);
  if (!member) fail(fmt::format("{} cannot be opened: {}.", name, zip_strerror(zip_.get())));
  // Memory grows with the bytes that really come out, not with the size that the archive claims.
  // PyTorch stores members as they are, so the first read is the whole.
  const uint64_t step = std::filesystem::file_size(path_);
  std::string bytes;
  while (bytes.size() < status.size) {
    const uint64_t count = std::min(step, status.size - bytes.size());
    bytes.resize(bytes.size() + count);
    if (std::cmp_not_equal(zip_fread(member.get(), &bytes[bytes.size() - count], count), count)) {
      fail(name + " is damaged.");
    }
  }
  // Asking for one byte more reaches the end, where libzip checks the CRC.
  if (char extra = 0; zip_fread(member.get(), &extra, 1) != 0) fail(name + " is damaged.");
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
    for (const auto& [name, entry] :
         config.at("config").get_ref<const nlohmann::json::object_t&>()) {
      if (entry.at("use_pickle").get<bool>()) {
        throw Error(name +
                    " is stored as a pickle, which Stoker never loads. Make it a plain "
                    "tensor before the export.");
      }
      const auto& meta = entry.at("tensor_meta");
      std::string file = folder + entry.at("path_name").get<std::string>();
      // PyTorch puts all meta and fake tensors into one empty file, which does not make them tied.
      zip_stat_t status;
      if (zip_stat(zip_.get(), (root_ + file).c_str(), ZIP_FL_ENC_RAW, &status) == 0 &&
          status.size == 0) {
        file += " (" + name + ")";
      }
      tensors[name] = {.file = std::move(file),
                       .dtype = dtype_from_export_code(integer_in(meta.at("dtype"))),
                       .sizes = integers(meta.at("sizes")),
                       .strides = integers(meta.at("strides")),
                       .offset = integer_in(meta.at("storage_offset").at("as_int"))};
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
