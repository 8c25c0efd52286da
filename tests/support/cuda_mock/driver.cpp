// The driver's devices, contexts, memory, streams and events.

#include <algorithm>
#include <cstring>

#include <sys/mman.h>

#include "support/cuda_mock/state.hpp"

using namespace cuda_mock;

struct CUctx_st {};

struct CUevent_st {
  bool timed = true;
  std::function<void()> wait = [] {};
  std::shared_ptr<float> time = std::make_shared<float>();
};

namespace {

CUctx_st primary;

std::shared_ptr<CUstream_st> stream_at(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return now().streams[0];
  keeps(now().objects.contains(handle), "a stream must be alive");
  return std::static_pointer_cast<CUstream_st>(now().objects.at(handle));
}

/// Does what the stream has been given so far.
std::function<void()> wait_for(const std::shared_ptr<CUstream_st>& stream) {
  return [stream, end = stream->done + stream->queue.size()] {
    while (stream->done < end) {
      const std::function<void()> next = std::move(stream->queue.front());
      stream->queue.pop_front();
      ++stream->done;
      next();
    }
  };
}

void enqueue(CUstream handle, std::function<void()> work) {
  const std::shared_ptr<CUstream_st> stream = stream_at(handle);
  keeps(stream->capture == nullptr, "only a library's work was meant to be captured");
  const std::shared_ptr<CUstream_st> legacy = now().streams[0];
  for (const std::shared_ptr<CUstream_st>& other : now().streams) {
    if (other != stream && (stream == legacy || other == legacy) && stream->blocking && other->blocking)
      stream->queue.push_back(wait_for(other));
  }
  stream->queue.push_back(std::move(work));
}

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(*-int-to-ptr)

/// Any host memory might be pinned, so none is read or written before the queue gets there.
CUresult copy(void* to, const void* from, std::size_t bytes, const void* device_side, CUstream stream) {
  if (!on_device(device_side, bytes)) return CUDA_ERROR_INVALID_VALUE;
  enqueue(stream, [=] { on_device(device_side, bytes) && std::memcpy(to, from, bytes) != nullptr; });
  return CUDA_SUCCESS;
}

}  // namespace

controls* cuda_mock_controls() {
  static auto* const only = new state;  // it outlasts the program's static objects
  return only;
}

std::vector<CUcontext>& cuda_mock::context_stack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

void cuda_mock::submit(CUstream stream, CUgraphNode_st node) {
  const std::shared_ptr<CUstream_st> own = stream_at(stream);
  if (own->capture == nullptr) return enqueue(stream, node.run);
  if (!own->capture->nodes.empty()) node.before = {own->capture->nodes.back().get()};
  own->capture->add(std::move(node));
}

CUresult cuGetErrorName(CUresult status, const char** name) {
  *name = status == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OF_THE_MOCK";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return entry{entry::luck} ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int* version) { return *version = now().driver_version, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int number) { return *device = number, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int room, CUdevice) { return std::strncpy(name, "Mock", room), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return *bytes = std::size_t{8} << 30, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute what, CUdevice) {
  *value = std::map<CUdevice_attribute, int>{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, now().capability / 10},
                                             {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, now().capability % 10},
                                             {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                             {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
                                             {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'980'000},
                                             {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2'619'000},
                                             {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120}}
               .at(what);
  return entry{entry::luck} ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  const entry call{entry::luck};
  if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
  return ++now().retained, ++now().live_objects, *context = &primary, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  const entry call{entry::nothing};
  return --now().retained, --now().live_objects, CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  const entry call{entry::nothing};
  return *context = context_stack().empty() ? nullptr : context_stack().back(), CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  const entry call{entry::nothing};
  return context_stack().push_back(context), CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  const entry call{entry::context};
  return *context = context_stack().back(), context_stack().pop_back(), CUDA_SUCCESS;
}

/// A block is on a 256-byte boundary, and as near as that allows to a page that cannot be touched.
CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  const entry call;
  if (!call || std::cmp_greater(bytes, now().free_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!keeps(bytes > 0, "cuMemAlloc needs a size")) return CUDA_ERROR_INVALID_VALUE;
  constexpr std::size_t page = 1 << 16;
  const std::size_t used = (bytes + page - 1) / page * page;
  auto* const pages = static_cast<char*>(mmap(nullptr, used + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, used, PROT_READ | PROT_WRITE);
  char* const start = pages + ((used - bytes) / 256 * 256);
  std::memset(start, 0xff, bytes);
  *address = reinterpret_cast<CUdeviceptr>(
      adopt(std::shared_ptr<char>{start, [=](char*) {
                                    now().free_bytes += static_cast<std::int64_t>(bytes);
                                    now().blocks.erase(reinterpret_cast<std::uintptr_t>(start));
                                    munmap(pages, used + page);
                                  }}));
  now().free_bytes -= static_cast<std::int64_t>(now().blocks[*address] = bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  const entry call;
  if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
  return *address = adopt(std::shared_ptr<void>{std::malloc(bytes), std::free}), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return destroy<CUresult>(pointer(address)); }
CUresult cuMemFreeHost(void* address) { return destroy<CUresult>(address); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  const entry call;
  return call ? copy(pointer(to), from, bytes, pointer(to), stream) : CUDA_ERROR_UNKNOWN;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  const entry call;
  return call ? copy(to, pointer(from), bytes, pointer(from), stream) : CUDA_ERROR_UNKNOWN;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  const entry call;
  if (!call) return CUDA_ERROR_UNKNOWN;
  enqueue(stream, [=] { on_device(pointer(to), bytes) && std::memset(pointer(to), value, bytes) != nullptr; });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const entry call;
  if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
  *stream = adopt(now().streams.emplace_back(std::make_shared<CUstream_st>(CUstream_st{flags == CU_STREAM_DEFAULT})));
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const entry call{entry::context};
  wait_for(stream_at(stream))();
  std::erase(now().streams, stream_at(stream));
  return destroy<CUresult>(stream);
}

CUresult cuStreamGetCtx(CUstream, CUcontext* context) {
  return *context = &primary, entry{} ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const entry call;
  enqueue(stream, [] {});
  wait_for(stream_at(stream))();
  return call ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) {
  const entry call;
  CUstream_st& stream = *stream_at(handle);
  if (!call || !keeps(stream.capture == nullptr, "a stream has one capture at a time") ||
      !keeps(!stream.blocking, "capturing a blocking stream makes the legacy stream unusable"))
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return stream.capture = create<CUgraph_st>(), CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const entry call;
  *graph = std::exchange(stream_at(stream)->capture, nullptr);
  if (!keeps(*graph != nullptr, "only a capture that began can end")) return CUDA_ERROR_ILLEGAL_STATE;
  if (call) return CUDA_SUCCESS;
  return destroy<CUresult>(std::exchange(*graph, nullptr)), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  const entry call;
  if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
  return *event = create<CUevent_st>({(flags & CU_EVENT_DISABLE_TIMING) == 0}), CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { return destroy<CUresult>(event); }

CUresult cuEventRecord(CUevent event, CUstream handle) {
  const entry call;
  if (!call) return CUDA_ERROR_UNKNOWN;
  enqueue(handle, [stream = stream_at(handle).get(), timed = event->timed, time = event->time] {
    *time = stream->clock + 1;
    if (timed) stream->timing = !stream->timing;
  });
  return event->wait = wait_for(stream_at(handle)), CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const entry call;
  return call ? (enqueue(stream, event->wait), CUDA_SUCCESS) : CUDA_ERROR_UNKNOWN;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const entry call;
  if (!call || !keeps(start->timed && end->timed && *end->time > 0, "only timed events that are done have times"))
    return CUDA_ERROR_NOT_READY;
  return *milliseconds = *end->time - *start->time, CUDA_SUCCESS;
}
