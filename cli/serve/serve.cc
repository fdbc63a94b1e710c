#include "cli/serve/serve.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <thread>

#include "cache_server/cache_server.h"
#include "cli/serve/daemon_signals.h"

namespace stoker::cli {
namespace {

// Returns how many connections the process can hold, if each also has a file open.
int raise_descriptor_limit() {
  constexpr rlim_t kEnough = 1 << 22;
  rlimit files{.rlim_cur = 1024, .rlim_max = 1024};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return static_cast<int>(std::min(files.rlim_cur, kEnough) * 3 / 8);
}

}  // namespace

void serve(const ServeArguments& arguments) {
  ServeSettings settings = resolve_settings(arguments);
  const DaemonSignals signals;
  // With no descriptor left, a connection could not even be told that it is one too many.
  int& max_connections = settings.server.http.max_connections;
  max_connections = std::min(max_connections, raise_descriptor_limit());

  cache_server::CacheServer server(settings.server, stderr);
  std::cout << "listening on " << server.url() << '\n' << std::flush;

  while (signals.wait() == SIGHUP) server.reload();
  server.announce_stop();
  std::this_thread::sleep_for(settings.drain_time);
}

}  // namespace stoker::cli
