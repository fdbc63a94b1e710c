#pragma once

#include <csignal>
#include <initializer_list>

namespace stoker::cli {

// Keeps SIGTERM, SIGINT and SIGHUP pending until `wait` takes one. Threads and child processes
// inherit that, so make it before any of them.
class DaemonSignals {
 public:
  DaemonSignals() {
    sigemptyset(&signals_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals_, signal);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    // A closed socket or a file size limit should fail one write, not end the process.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
  }

  int wait() const {
    int signal = SIGTERM;
    sigwait(&signals_, &signal);
    return signal;
  }

 private:
  sigset_t signals_{};
};

}  // namespace stoker::cli
