// NVRTC and the driver's modules. The real NVRTC must accept each text; the binary is then the host compiler's.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string_view>

#include <dlfcn.h>
#include <nvrtc.h>
#include <ucontext.h>
#include <unistd.h>

#include "support/cuda_mock/state.hpp"

using namespace cuda_mock;

struct _nvrtcProgram {  // NOLINT(*-reserved-identifier)
  nvrtcProgram real = nullptr;
  std::string source{};
  std::string binary{};  ///< `mark`, its length, a newline and a shared object
};

struct CUmod_st {
  std::shared_ptr<void> library;
};

namespace {

constexpr std::string_view mark = "mock ";

/// What CUDA gives a kernel. <cmath> would take longer to compile than the kernels do.
constexpr std::string_view shim = R"(
#define __global__
#define __device__
#define __cudart_builtin__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
static struct { unsigned x; } blockIdx, threadIdx;
static void (*mock_barrier)(int);
static void mock_wait(int line) { const auto own = threadIdx; mock_barrier(line); threadIdx = own; }
#define __syncthreads() mock_wait(__LINE__)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define ONE(name) inline float name(float x) { return __builtin_##name##f(x); } \
  extern "C" double name(double x);
#define TWO(name) inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  extern "C" double name(double x, double y);
ONE(fabs) ONE(floor) ONE(ceil) ONE(trunc) ONE(rint) ONE(sqrt) ONE(exp) ONE(log) ONE(sin) ONE(cos) ONE(tanh) ONE(erf)
TWO(fmod) TWO(pow) TWO(fmin) TWO(fmax) TWO(copysign)
#undef ONE
#undef TWO
extern "C" { void (*mock_set_condition)(unsigned long long, unsigned); }
extern "C" void cudaGraphSetConditional(unsigned long long node, unsigned value) { mock_set_condition(node, value); }
struct mock_word {
  unsigned long long bits;
  operator unsigned long long() const { return bits; }
  template <class T> operator T*() const { return (T*)bits; }
};
struct mock_kernel { void (*run)(const mock_word*, unsigned, unsigned, void (*)(int)); unsigned parameters, threads; };
)";

#define REAL(function) reinterpret_cast<decltype(function)*>(dlsym(dlopen(REAL_NVRTC, RTLD_LAZY), #function))

/// A `mock_kernel` for each entry of the PTX.
std::string kernels_in(std::string_view ptx) {
  std::string text;
  for (std::size_t at = 0; (at = ptx.find(".entry ", at)) != std::string_view::npos;) {
    at += std::strlen(".entry ");
    const std::string heading{ptx.substr(at, ptx.find('{', at) - at)};
    const std::string name = heading.substr(0, heading.find('('));
    std::string arguments;
    int count = 0;
    for (std::size_t k = 0; (k = heading.find(".param .", k + 1)) != std::string::npos; ++count) {
      keeps(heading.compare(k, 11, ".param .u64") == 0, "each parameter must have 8 bytes");
      arguments += (count == 0 ? "p[" : ", p[") + std::to_string(count) + ']';
    }
    const int threads = std::stoi(heading.substr(heading.find(".maxntid") + std::strlen(".maxntid")));
    text += "extern \"C\" const mock_kernel mock_" + name +
            "{[](const mock_word* p, unsigned block, unsigned thread, void (*barrier)(int)) {"
            "blockIdx.x = block; threadIdx.x = thread; mock_barrier = barrier; " +
            name + '(' + arguments + "); }, " + std::to_string(count) + ", " + std::to_string(threads) + "};\n";
  }
  return text;
}

/// A file that is removed with it. No two have one name, or else `dlopen` would take them for one.
struct scratch_file {
  std::string path;

  explicit scratch_file(std::string_view contents) {
    static int made = 0;
    path = std::filesystem::temp_directory_path() / ("quiver-mock-" + std::to_string(++made) + "-XXXXXX");
    close(mkstemp(path.data()));
    std::ofstream{path, std::ios::binary} << contents;
  }
  scratch_file(const scratch_file&) = delete;
  scratch_file(scratch_file&&) = delete;
  scratch_file& operator=(const scratch_file&) = delete;
  scratch_file& operator=(scratch_file&&) = delete;
  ~scratch_file() { std::filesystem::remove(path); }
};

std::string compile_for_host(const std::string& text) {
  const scratch_file source{text};
  const scratch_file object{""};
  const std::string command = "'" HOST_COMPILER "' -std=c++17 -w -shared -fPIC -nostdlib -Wl,-Bsymbolic -x c++ '" +
                              source.path + "' -o '" + object.path + "' -lgcc -lm";
  keeps(std::system(command.c_str()) == 0, "the host's compiler must accept a kernel");
  std::ifstream file{object.path, std::ios::binary};
  const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
  return std::string{mark} + std::to_string(bytes.size()) + '\n' + bytes;
}

/// The threads of a block, which take turns from one barrier to the next.
class fibers {
 public:
  /// False if the first thread meets no barrier, and then it has run no other.
  static bool run(const std::function<void(unsigned, void (*)(int))>& body, const std::vector<unsigned>& order) {
    body_ = &body;
    const int line = start(order[0]);
    if (line == ended) return false;
    for (std::size_t k = 1; k < order.size(); ++k) meet(start(order[k]), line);
    for (int next = line; next != ended;) {
      next = resume(order[0]);
      for (std::size_t k = 1; k < order.size(); ++k) meet(resume(order[k]), next);
    }
    return true;
  }

  static void meet(int line, int expected) {
    if (!keeps(line == expected, "a block's threads must all reach the same barriers")) std::abort();
  }

  static constexpr int ended = -1;

 private:
  struct fiber {
    ucontext_t context;
    std::array<char, 1 << 16> stack;
  };

  static int start(unsigned thread) {
    ucontext_t& context = all_[thread].context;
    getcontext(&context);
    context.uc_stack = {all_[thread].stack.data(), 0, all_[thread].stack.size()};
    makecontext(&context, [] { (*body_)(current_, yield), yield(ended); }, 0);
    context.uc_stack = {};  // or else AddressSanitizer would clear its shadow at each switch
    return resume(thread);
  }
  static int resume(unsigned thread) { return swapcontext(&scheduler_, &all_[current_ = thread].context), line_; }
  static void yield(int line) { line_ = line, swapcontext(&all_[current_].context, &scheduler_); }

  static inline std::array<fiber, 1024> all_;
  static inline ucontext_t scheduler_;
  static inline const std::function<void(unsigned, void (*)(int))>* body_;
  static inline unsigned current_;
  static inline int line_;
};

std::vector<unsigned> seeded_order(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::minstd_rand{now().draw()});
  return order;
}

}  // namespace

void cuda_mock::run_grid(const kernel& code, const std::vector<std::uint64_t>& parameters, unsigned blocks,
                         unsigned threads) {
  const std::vector<unsigned> order = seeded_order(threads);
  for (const unsigned block : seeded_order(blocks)) {
    const auto body = [&](unsigned thread, void (*barrier)(int)) {
      code.run(parameters.data(), block, thread, barrier);
    };
    if (fibers::run(body, order)) continue;
    for (std::size_t k = 1; k < threads; ++k) body(order[k], [](int line) { fibers::meet(line, fibers::ended); });
  }
}

const char* nvrtcGetErrorString(nvrtcResult status) { return REAL(nvrtcGetErrorString)(status); }
nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL(nvrtcVersion)(major, minor); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* all) { return REAL(nvrtcGetSupportedArchs)(all); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram of, size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(of->real, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram of, char* log) { return REAL(nvrtcGetProgramLog)(of->real, log); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram of, size_t* size) { return *size = of->binary.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTX(nvrtcProgram of, char* to) { return of->binary.copy(to, std::string::npos), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram of, char* to) { return of->binary.copy(to, std::string::npos), NVRTC_SUCCESS; }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram of, size_t* size) {
  const entry call{entry::luck};
  REAL(nvrtcGetCUBINSize)(of->real, size);
  if (!call || !keeps(*size > 0, "only a real architecture has a CUBIN")) return NVRTC_ERROR_INVALID_PROGRAM;
  return *size = of->binary.size(), NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* made, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* header_names) {
  const entry call{entry::luck};
  if (!call) return NVRTC_ERROR_OUT_OF_MEMORY;
  *made = create<_nvrtcProgram>({nullptr, source + std::string{now().spoils_source ? "spoiled();" : ""}});
  return REAL(nvrtcCreateProgram)(&(*made)->real, (*made)->source.c_str(), name, count, headers, header_names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  REAL(nvrtcDestroyProgram)(&(*program)->real);
  return destroy<nvrtcResult>(std::exchange(*program, nullptr), entry::nothing);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const entry call{entry::luck};
  if (!call) return NVRTC_ERROR_INTERNAL_ERROR;
  if (const nvrtcResult status = REAL(nvrtcCompileProgram)(program->real, count, options); status != NVRTC_SUCCESS)
    return status;
  std::size_t size = 0;
  REAL(nvrtcGetPTXSize)(program->real, &size);
  std::string ptx(size, '\0');
  REAL(nvrtcGetPTX)(program->real, ptx.data());
  program->binary = compile_for_host(std::string{shim} + program->source + kernels_in(ptx));
  return NVRTC_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const entry call;
  const char* const text = static_cast<const char*>(image);
  if (!call || std::strncmp(text, mark.data(), mark.size()) != 0) return CUDA_ERROR_INVALID_IMAGE;
  char* end = nullptr;
  const std::size_t size = std::strtoul(text + mark.size(), &end, 10);
  void* const library = dlopen(scratch_file{{end + 1, size}}.path.c_str(), RTLD_NOW);
  if (library == nullptr) return keeps(false, dlerror()), CUDA_ERROR_INVALID_IMAGE;
  *static_cast<void (**)(CUgraphConditionalHandle, unsigned)>(dlsym(library, "mock_set_condition")) =
      [](CUgraphConditionalHandle handle, unsigned value) { now().conditions.at(handle) = value; };
  return *module = create<CUmod_st>({{library, dlclose}}), CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) { return destroy<CUresult>(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const entry call;
  *function = static_cast<CUfunction>(dlsym(module->library.get(), (std::string{"mock_"} + name).c_str()));
  return call && keeps(*function != nullptr, "a function must be in its module") ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
