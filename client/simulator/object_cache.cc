#include "client/simulator/object_cache.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>
#include <tuple>
#include <vector>

#include "artifact/digest.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "client/simulator/host_compiler.h"
#include "client/simulator/kernel_source.h"
#include "client/simulator/settings.h"

namespace stoker::client::simulator {
namespace {

namespace fs = std::filesystem;
using artifact::Digest;

constexpr size_t kSealSize = 2 * sizeof(Digest);
constexpr uintmax_t kMaxCacheBytes = uintmax_t{512} << 20;
// Another process may be about to load an object that it has just found or built.
constexpr std::chrono::hours kRecent{1};

std::optional<fs::path> local_store() {
  if (const auto store = environment_variable("STOKER_CACHE_DIR")) return fs::absolute(*store);
  if (const auto cache = artifact::user_cache_folder()) return fs::absolute(*cache) / "stoker";
  return std::nullopt;
}

// Each file ends with this, which the loader ignores. Loading a torn file would crash the process.
std::string seal(const fs::path& file, std::string_view object) {
  return Digest::of_fields({file.filename().native(), object}).hex();
}

bool is_sound(const fs::path& file) {
  try {
    const std::string bytes = artifact::read_file(file);
    if (bytes.size() < kSealSize) return false;
    return bytes.ends_with(seal(file, std::string_view(bytes).substr(0, bytes.size() - kSealSize)));
  } catch (const Error&) {
    return false;
  }
}

void store(const fs::path& file, const std::string& object) {
  std::error_code reported_by_the_write;
  fs::create_directories(file.parent_path(), reported_by_the_write);
  artifact::write_file(file, object + seal(file, object));
}

// Files may come and go meanwhile, and a folder that cannot be pruned only stays large.
void prune(const fs::path& folder) {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> files;
  uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const uintmax_t size = entry->file_size(error);
    if (error) continue;
    files.emplace_back(entry->last_write_time(error), size, entry->path());
    total += size;
  }
  std::ranges::sort(files);
  const fs::file_time_type recent = fs::file_time_type::clock::now() - kRecent;
  for (const auto& [used, size, file] : files) {
    if (total <= kMaxCacheBytes || used > recent) break;
    fs::remove(file, error);
    total -= size;
  }
}

// A file's time of modification says when it was last used.
void note_use(const fs::path& file) {
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
}

// Listing a full cache costs about as much as one compile, so it is done once in a while.
void prune_if_due(const fs::path& folder) {
  const fs::path stamp = folder / "pruned";
  std::error_code absent;
  const fs::file_time_type last = fs::last_write_time(stamp, absent);
  if (!absent && last > fs::file_time_type::clock::now() - kRecent) return;
  artifact::write_file(stamp, "");
  prune(folder);
}

fs::path temporary_cache() {
  static const ScratchDirectory directory;
  return directory.path();
}

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

}  // namespace

fs::path host_object(std::string_view cuda_source) {
  static const HostCompiler compiler = HostCompiler::find();
  static std::atomic<bool> has_fallen_back = false;

  const std::string source = host_source(cuda_source);
  const std::string name = Digest::of_fields({compiler.identity(), source}).hex() + ".so";
  const std::optional<fs::path> root = local_store();
  fs::path file = root ? *root / "simulator" / name : temporary_cache() / name;
  note_use(file);
  if (is_sound(file)) return file;
  if (has_fallen_back && is_sound(temporary_cache() / name)) return temporary_cache() / name;

  const std::string object = compiler.compile(source);
  try {
    store(file, object);
    prune_if_due(file.parent_path());
  } catch (const Error&) {
    has_fallen_back = true;
    file = temporary_cache() / name;
    store(file, object);
  }
  return file;
}

void prepare_host_objects(std::span<const std::string_view> cuda_sources) {
  std::vector<std::string_view> sources(cuda_sources.begin(), cuda_sources.end());
  std::ranges::sort(sources);
  sources.erase(std::ranges::unique(sources).begin(), sources.end());

  std::vector<std::exception_ptr> failures(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      try {
        host_object(sources[i]);
      } catch (...) {
        failures[i] = std::current_exception();
        next = sources.size();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < std::min(usable_cores(), sources.size()); ++i)
      helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace stoker::client::simulator
