#pragma once

#include <filesystem>
#include <string>

namespace stoker::cli {

struct ServeArguments {
  std::filesystem::path directory;
  std::string listen = "127.0.0.1:7878";
  bool allow_anonymous = false;  // Permits an address that other machines can reach.
  int threads = 0;               // I/O threads; 0 chooses.
};

// `stoker serve`. Prints "listening on http://HOST:PORT", and returns after SIGTERM or SIGINT.
// Call it before the process starts any other thread.
void serve(const ServeArguments& arguments);

}  // namespace stoker::cli
