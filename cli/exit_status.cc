#include "cli/exit_status.h"

#include <cstdio>

#include "artifact/error.h"

namespace stoker::cli {
namespace {

ExitStatus report(const std::exception& error, ExitStatus status) {
  std::fprintf(stderr, "stoker: %s\n", error.what());
  return status;
}

}  // namespace

ExitStatus report_errors(const std::function<ExitStatus()>& command) {
  try {
    const ExitStatus status = command();
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
    return status;
  } catch (const GuardError& error) {
    return report(error, kRefusedByGuard);
  } catch (const UsageError& error) {
    return report(error, kWrongUsage);
  } catch (const InternalError& error) {
    return report(error, kFailed);
  } catch (const std::logic_error& error) {
    return report(InternalError(error.what()), kFailed);
  } catch (const std::exception& error) {
    return report(error, kFailed);
  }
}

}  // namespace stoker::cli
