// The entry point of a `cc_model`'s capture program. It declares what it needs, because LibTorch's
// headers would add many seconds to each model's build.

namespace stoker {
class CcModel;
namespace detail {
int run_capture_program(CcModel (*create)(), int argc, char** argv);
bool answer_gpu_query(const char* query);
}  // namespace detail
}  // namespace stoker

// A program's definitions take the place of a shared library's, and so the answers do not depend on
// the build machine.
namespace torch::cuda {
using stoker::detail::answer_gpu_query;
bool is_available() { return answer_gpu_query("torch::cuda::is_available()"); }
bool cudnn_is_available() { return answer_gpu_query("torch::cuda::cudnn_is_available()"); }
signed char device_count() { return answer_gpu_query("torch::cuda::device_count()") ? 1 : 0; }
}  // namespace torch::cuda

stoker::CcModel stoker_model();

int main(int argc, char** argv) {
  return stoker::detail::run_capture_program(stoker_model, argc, argv);
}
