#include "artifact/store/store_directory.h"

#include <fcntl.h>

#include <charconv>
#include <optional>
#include <system_error>
#include <utility>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatFile = "FORMAT";
constexpr std::string_view kFormatPrefix = "stoker ";
constexpr std::string_view kStagingFolder = "staging";

std::optional<StoreFormat> parse_format(std::string_view text) {
  if (!text.starts_with(kFormatPrefix) || !text.ends_with('\n')) return std::nullopt;
  text.remove_prefix(kFormatPrefix.size());
  const size_t space = text.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  StoreFormat format{.kind = text.substr(0, space), .version = 0};
  const std::string_view number = text.substr(space + 1);
  if (std::from_chars(number.data(), number.data() + number.size(), format.version).ec !=
      std::errc()) {
    return std::nullopt;
  }
  return format;
}

}  // namespace

StoreDirectory::StoreDirectory(fs::path root, StoreFormat format)
    : root_(std::move(root)), format_(format) {}

void StoreDirectory::check_format() const { has_format_file(); }

void StoreDirectory::claim() const {
  if (has_format_file()) return;
  stage(std::string(kFormatPrefix) + std::string(format_.kind) + " " +
        std::to_string(format_.version) + "\n")
      .publish(root_ / kFormatFile);
}

void StoreDirectory::sync() const {
  sync_path(root_ / kFormatFile);
  sync_path(root_);
  // A parent that may not be read was not made by `claim`, and needs no sync.
  if (const fs::path parent = root_ / ".."; FileDescriptor(parent, O_RDONLY)) sync_path(parent);
}

bool StoreDirectory::has_format_file() const {
  const std::string text = read_stored_file(root_ / kFormatFile).value_or("");
  const std::optional<StoreFormat> found = parse_format(text);
  if (!found) return false;
  if (found->kind != format_.kind) {
    throw Error(root_.string() + " holds a " + std::string(found->kind) + " store, not a " +
                std::string(format_.kind) + " store; choose another directory");
  }
  if (found->version != format_.version) {
    throw Error(root_.string() + " has layout version " + std::to_string(found->version) +
                ", but this Stoker reads version " + std::to_string(format_.version) +
                "; upgrade Stoker or choose another directory");
  }
  return true;
}

fs::path StoreDirectory::path_of(std::string_view folder, const Digest& name) const {
  // Sixteen folders, not the usual 256: a first hit would pay for a mkdir with almost every blob.
  const std::string hex = name.hex();
  return root_ / folder / hex.substr(0, 1) / hex;
}

StagedFile StoreDirectory::stage(std::string_view contents) const {
  return {root_ / kStagingFolder, contents};
}

void StoreDirectory::remove_leftovers(std::chrono::seconds older_than) const {
  const auto cutoff = fs::file_time_type::clock::now() - older_than;
  std::error_code error;
  for (fs::directory_iterator file(root_ / kStagingFolder, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().extension() != StagedFile::kExtension) continue;
    std::error_code gone;  // Its writer published it, or another process swept it.
    if (file->last_write_time(gone) <= cutoff && !gone) fs::remove(file->path(), gone);
  }
}

}  // namespace stoker::artifact
