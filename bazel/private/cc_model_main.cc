// The entry point of a `cc_model`'s capture program. It declares what it needs, because LibTorch's
// headers would add many seconds to each model's build.

namespace stoker {
class CcModel;
namespace detail {
int run_capture_program(CcModel (*create)(), int argc, char** argv);
}
}  // namespace stoker

stoker::CcModel stoker_model();

int main(int argc, char** argv) {
  return stoker::detail::run_capture_program(stoker_model, argc, argv);
}
