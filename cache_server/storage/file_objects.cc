#include "cache_server/storage/file_objects.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <set>
#include <utility>
#include <vector>

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using artifact::StagedFile;
using artifact::throw_file_error;

// Stays readable after the file is evicted.
class FileContent : public Content {
 public:
  FileContent(fs::path path, uint64_t size)
      : path_(std::move(path)), file_(path_, O_RDONLY | O_NONBLOCK), size_(size) {
    if (!file_ && errno != ENOENT) throw_file_error("read", path_);
  }

  bool is_whole() const {
    struct stat status{};
    return file_ && fstat(file_.get(), &status) == 0 && std::cmp_equal(status.st_size, size_);
  }

  uint64_t size() const override { return size_; }

  std::string read(uint64_t offset, uint64_t length) const override {
    std::string bytes(length, '\0');
    for (size_t done = 0; done < length;) {
      const ssize_t count =
          pread(file_.get(), bytes.data() + done, length - done, static_cast<off_t>(offset + done));
      if (count <= 0) throw_file_error("read", path_, count == 0 ? ENODATA : errno);
      done += count;
    }
    return bytes;
  }

 private:
  fs::path path_;
  artifact::FileDescriptor file_;
  uint64_t size_;
};

class FileObjects : public ObjectStore {
 public:
  explicit FileObjects(const artifact::StoreDirectory& directory)
      : directory_(directory), root_(directory.root() / "blobs") {}

  void put(std::span<const NewObject> objects) override {
    std::deque<StagedFile> own;
    std::vector<StagedFile*> files;
    for (const NewObject& object : objects) {
      const auto* const bytes = std::get_if<std::string_view>(&object.payload);
      files.push_back(bytes ? &own.emplace_back(directory_.stage(*bytes))
                            : std::get<StagedFile*>(object.payload));
      files.back()->start_sync();
    }
    for (const StagedFile* file : files) file->sync();
    // Every folder on the way: whoever made one may not have synced its name yet.
    std::set<fs::path> folders{directory_.root()};
    for (size_t i = 0; i < objects.size(); ++i) {
      fs::path path = root_ / objects[i].name;
      files[i]->publish(path);
      while (path != root_) folders.insert(path = path.parent_path());
    }
    for (const fs::path& folder : folders) artifact::sync_path(folder);
  }

  SharedContent open(const std::string& name, uint64_t size) override {
    const auto content = std::make_shared<FileContent>(root_ / name, size);
    return content->is_whole() ? content : nullptr;
  }

  void remove(const std::string& name) override {
    const fs::path path = root_ / name;
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw_file_error("remove", path);
  }

  void list(const std::string& folder,
            const std::function<bool(const ListedObject&)>& visit) override {
    std::error_code absent;
    for (const auto& file : fs::recursive_directory_iterator(root_ / folder, absent)) {
      struct stat status{};
      if (stat(file.path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      const ListedObject object{.name = file.path().lexically_relative(root_),
                                .size = static_cast<uint64_t>(status.st_size),
                                .written = std::chrono::system_clock::from_time_t(status.st_mtime)};
      if (!visit(object)) return;
    }
  }

  void check() override {
    if (access(directory_.root().c_str(), W_OK) != 0) throw_file_error("write", directory_.root());
  }

 private:
  artifact::StoreDirectory directory_;
  fs::path root_;
};

}  // namespace

std::unique_ptr<ObjectStore> open_file_objects(const artifact::StoreDirectory& directory) {
  return std::make_unique<FileObjects>(directory);
}

}  // namespace stoker::cache_server
