#include "cli/serve/serve.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <iostream>

#include "artifact/error.h"
#include "cache_server/api.h"
#include "cache_server/http/server.h"
#include "cache_server/storage/disk_storage.h"

namespace stoker::cli {
namespace {

namespace http = cache_server::http;

constexpr int kMaxThreads = 256;

http::Address checked_address(const ServeArguments& arguments) {
  const http::Address address = http::Address::parse(arguments.listen);
  if (!address.is_loopback() && !arguments.allow_anonymous) {
    throw UsageError("refusing to listen on " + arguments.listen +
                     ": anyone who can reach it could store code that your GPUs will run. Use a "
                     "loopback address, or pass --allow-anonymous on a network that you trust.");
  }
  return address;
}

// Threads inherit the mask, so the signals stay pending until `sigwait` takes one.
sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void prepare_process() {
  // A closed log pipe or a file size limit should fail one write, not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Each connection is a descriptor, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

void log_line(const std::string& line) { std::fprintf(stderr, "stoker serve: %s\n", line.c_str()); }

}  // namespace

void serve(const ServeArguments& arguments) {
  if (arguments.directory.empty()) throw UsageError("--dir must name a directory for the cache.");
  if (arguments.threads < 0 || arguments.threads > kMaxThreads) {
    throw UsageError("--threads must be from 1 to " + std::to_string(kMaxThreads) +
                     ", or 0 to let the server choose.");
  }
  const http::Address address = checked_address(arguments);
  const sigset_t stop_signals = block_stop_signals();
  prepare_process();

  cache_server::DiskStorage storage(arguments.directory);
  cache_server::Api api(storage, log_line);
  const http::Server server(address, api.router(), {.io_threads = arguments.threads});
  std::cout << "listening on http://" << server.address().to_string() << '\n' << std::flush;

  int received = 0;
  sigwait(&stop_signals, &received);
}

}  // namespace stoker::cli
