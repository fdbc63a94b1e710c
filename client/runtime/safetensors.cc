#include "client/runtime/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/file_kind.h"

namespace stoker::client {
namespace {

using artifact::DType;
using nlohmann::json;

constexpr size_t kLengthSize = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderSize = 100'000'000;  // the format's own limit
constexpr size_t kMaxDepth = 3;                   // the header, a tensor, its shape
constexpr size_t kMaxRank = 64;

constexpr std::pair<std::string_view, DType> kDTypes[] = {
    {"BOOL", DType::kBool},     {"U8", DType::kUInt8},           {"I8", DType::kInt8},
    {"I16", DType::kInt16},     {"I32", DType::kInt32},          {"I64", DType::kInt64},
    {"F16", DType::kFloat16},   {"BF16", DType::kBFloat16},      {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},   {"U16", DType::kUInt16},         {"U32", DType::kUInt32},
    {"U64", DType::kUInt64},    {"F8_E4M3", DType::kFloat8E4M3}, {"F8_E5M2", DType::kFloat8E5M2},
    {"C64", DType::kComplex64},
};

// Refuses what the parser would let pass. The parser's own callback could do this, but with one it
// takes time quadratic in the number of tensors.
class HeaderCheck final : public json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(json::binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    throw Error(fmt::format("its header lists {:?} twice", name));
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

 private:
  bool enter() {
    if (keys_.size() == kMaxDepth) throw Error("its header is nested too deeply");
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;  // of each open object
};

json parse_header(std::string_view text) {
  HeaderCheck check;
  // The parser takes a zero byte for the end of the text.
  if (text.find('\0') != std::string_view::npos || !json::sax_parse(text, &check)) {
    throw Error("its header is not valid JSON");
  }
  return json::parse(text);
}

std::vector<int64_t> counts(const json& entry, const std::string& name, const char* field) {
  const auto list = entry.find(field);
  const auto is_count = [](const json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  if (list == entry.end() || !list->is_array() || list->size() > kMaxRank ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    throw Error(fmt::format("tensor \"{}\" has no valid \"{}\"", name, field));
  }
  return list->get<std::vector<int64_t>>();
}

DType dtype_in(const json& entry, const std::string& name) {
  const auto code = entry.find("dtype");
  if (code == entry.end() || !code->is_string()) {
    throw Error(fmt::format("tensor \"{}\" has no valid \"dtype\"", name));
  }
  for (const auto& [known, dtype] : kDTypes) {
    if (known == code->get_ref<const std::string&>()) return dtype;
  }
  throw Error(fmt::format("tensor \"{}\" has the unsupported type {}", name, code->dump()));
}

RawTensor parse_tensor(const json& entry, const std::string& name, std::string_view data) {
  RawTensor tensor{.dtype = dtype_in(entry, name), .sizes = counts(entry, name, "shape")};
  // Zeros are left out of the product, since strides must not overflow either.
  int64_t size = artifact::size_of(tensor.dtype);
  for (const int64_t factor : tensor.sizes) {
    if (__builtin_mul_overflow(size, std::max<int64_t>(factor, 1), &size)) {
      throw Error(fmt::format("tensor \"{}\" is impossibly large", name));
    }
  }
  if (std::ranges::count(tensor.sizes, 0) > 0) size = 0;

  const std::vector<int64_t> range = counts(entry, name, "data_offsets");
  if (range.size() != 2 || range[1] - range[0] != size) {
    throw Error(fmt::format("the offsets of tensor \"{}\" do not span its {} bytes", name, size));
  }
  if (std::cmp_greater(range[1], data.size())) {
    throw Error(fmt::format("it is cut short: tensor \"{}\" ends after the file does", name));
  }
  tensor.bytes = data.substr(range[0], size);
  return tensor;
}

void require_exact_cover(const RawTensors& tensors, std::string_view data) {
  std::vector<std::pair<size_t, size_t>> ranges;
  for (const auto& [name, tensor] : tensors) {
    ranges.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  }
  std::ranges::sort(ranges);
  size_t end = 0;
  for (const auto& [start, size] : ranges) {
    if (start != end) throw Error("its tensors overlap or leave a gap");
    end += size;
  }
  if (end != data.size()) throw Error("it has bytes after its last tensor");
}

}  // namespace

RawTensors parse_safetensors(std::string_view file) {
  if (file.size() <= kLengthSize || file[kLengthSize] != '{') {
    throw Error("it is " + artifact::describe_file_kind(file));
  }
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.data(), kLengthSize);
  if (header_size > kMaxHeaderSize) throw Error("its header is larger than 100 MB");
  if (header_size > file.size() - kLengthSize) throw Error("it is cut short in its header");

  const json header = parse_header(file.substr(kLengthSize, header_size));
  const std::string_view data = file.substr(kLengthSize + header_size);
  RawTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.emplace(name, parse_tensor(entry, name, data));
  }
  require_exact_cover(tensors, data);
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const RawTensors& tensors) {
  // Widest elements first, so that every tensor is aligned.
  std::vector<const RawTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* entry) { return size_of(entry->second.dtype); });

  json header = json::object();
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    const auto* code =
        std::ranges::find(kDTypes, tensor.dtype, &std::pair<std::string_view, DType>::second);
    if (code == std::end(kDTypes)) {
      throw Error(fmt::format("cannot write {}: tensor \"{}\" is {}, which safetensors lacks",
                              path.string(), name, name_of(tensor.dtype)));
    }
    header[name] = {{"dtype", code->first},
                    {"shape", tensor.sizes},
                    {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
    pieces.push_back(tensor.bytes);
  }

  std::string text = header.dump();
  text.resize((text.size() + kLengthSize - 1) / kLengthSize * kLengthSize, ' ');
  const uint64_t header_size = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&header_size), kLengthSize};
  pieces[1] = text;
  artifact::write_file(path, pieces);
}

}  // namespace stoker::client
