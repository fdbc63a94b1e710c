#include "cache_server/storage/item.h"

#include <vector>

#include "artifact/store/settings_text.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

constexpr uint64_t kIndexBytesPerItem = 256;
constexpr size_t kDigestDigits = 64;

}  // namespace

std::string item_name(std::string_view space, std::string_view kind,
                      const artifact::Digest& digest) {
  std::string name;
  name.reserve(space.size() + kind.size() + kDigestDigits + 2);
  name.append(space).append("/").append(kind).append("/").append(digest.hex());
  return name;
}

std::string_view namespace_of(std::string_view item) { return item.substr(0, item.find('/')); }

std::string_view kind_of(std::string_view item) {
  const size_t start = item.find('/') + 1;
  return item.substr(start, item.find('/', start) - start);
}

uint64_t Item::space() const {
  return kIndexBytesPerItem + (is_object ? artifact::space_on_disk(size) : size);
}

std::string object_name(std::string_view item, std::string_view version) {
  const size_t digest = item.size() - kDigestDigits;
  std::string name(item.substr(0, digest + 1));
  name.append("/").append(item.substr(digest)).append(".").append(version);
  return name;
}

std::optional<ObjectOwner> owner_of(std::string_view object) {
  const std::vector<std::string> parts = artifact::split(object, "/");
  if (parts.size() != 4 || parts[3].size() <= kDigestDigits + 1) return std::nullopt;
  const auto digest = artifact::Digest::from_hex(parts[3].substr(0, kDigestDigits));
  if (!digest) return std::nullopt;
  ObjectOwner owner{item_name(parts[0], parts[1], *digest), parts[3].substr(kDigestDigits + 1)};
  if (object_name(owner.item, owner.version) != object) return std::nullopt;
  return owner;
}

}  // namespace stoker::cache_server
