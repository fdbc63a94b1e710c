#include "artifact/host/places.h"

#include <dlfcn.h>
#include <link.h>

#include <sstream>

#include "artifact/host/process.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

link_map* own_module() {
  static const char kAnchor = 0;
  Dl_info info;
  link_map* module = nullptr;
  dladdr1(&kAnchor, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  return module;
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Resolved as we are loaded: the name may be relative to a directory that is later left.
const fs::path kOwnFile = [] {
  std::error_code ignored;
  const char* const name = own_module()->l_name;
  return *name != '\0' ? fs::absolute(name, ignored) : fs::read_symlink("/proc/self/exe", ignored);
}();

}  // namespace

fs::path own_file() { return kOwnFile; }

fs::path own_prefix() { return fs::weakly_canonical(kOwnFile).parent_path().parent_path(); }

std::vector<fs::path> loader_folders() {
  Dl_serinfo size;
  if (dlinfo(own_module(), RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  // The list and its strings follow the first element, which says how much room there is.
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  if (dlinfo(own_module(), RTLD_DI_SERINFO, room.data()) != 0) return {};
  const Dl_serpath* const entries = room.front().dls_serpath;
  std::vector<fs::path> folders;
  for (unsigned n = 0; n < size.dls_cnt; ++n) {
    // An empty entry in LD_LIBRARY_PATH means the current directory, which nobody intends.
    if (*entries[n].dls_name == '/') folders.emplace_back(entries[n].dls_name);
  }
  return folders;
}

std::optional<fs::path> find_in_packages(const fs::path& prefix, const fs::path& relative) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(prefix / "lib", ignored)) {
    const fs::path& python = entry.path();
    if (!python.filename().native().starts_with("python3")) continue;
    for (const char* packages : {"site-packages", "dist-packages"}) {
      if (is_there(python / packages / relative)) return python / packages / relative;
    }
  }
  return std::nullopt;
}

std::optional<fs::path> find_in_environment(const fs::path& relative) {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::optional<fs::path> prefix = path_variable(variable);
    if (auto found = prefix ? find_in_packages(*prefix, relative) : std::nullopt) return found;
  }
  return std::nullopt;
}

std::optional<fs::path> find_with_python(const fs::path& relative) {
  std::istringstream folders(
      run_program({"python3", "-c", "import sys; print(*sys.path, sep='\\n')"}).output);
  for (std::string folder; std::getline(folders, folder);) {
    if (folder.starts_with('/') && is_there(folder / relative)) return folder / relative;
  }
  return std::nullopt;
}

}  // namespace stoker::artifact
