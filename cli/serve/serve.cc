#include "cli/serve/serve.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <thread>

#include "cache_server/cache_server.h"

namespace stoker::cli {
namespace {

// Threads inherit the mask, so the signals stay pending until `sigwait` takes one.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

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
  const sigset_t signals = block_signals();
  // A closed socket or a file size limit should fail one write, not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // With no descriptor left, a connection could not even be told that it is one too many.
  int& max_connections = settings.server.http.max_connections;
  max_connections = std::min(max_connections, raise_descriptor_limit());

  cache_server::CacheServer server(settings.server, stderr);
  std::cout << "listening on " << server.url() << '\n' << std::flush;

  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) server.reload();
  server.announce_stop();
  std::this_thread::sleep_for(settings.drain_time);
}

}  // namespace stoker::cli
