#include "interposed.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <string>

#define CL_TARGET_OPENCL_VERSION 120  // NOLINT(*-macro-usage)
#include <CL/cl.h>
#include <dlfcn.h>

namespace interposed {

settings& asked() {
  static settings all;
  return all;
}

record& seen() {
  static record all;
  return all;
}

}  // namespace interposed

namespace {

using interposed::asked, interposed::seen;

bool fails(const char* name) {
  ++seen().calls[name];
  return asked().failing == name && asked().after-- == 0;
}

template <class Result, class... Arguments>
Result pass_on(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, name))(arguments...);
}

cl_int call(const char* name, auto... arguments) {
  return fails(name) ? asked().code : pass_on<cl_int>(name, arguments...);
}

template <class Handle>
Handle create(const char* name, cl_int* status, auto... arguments) {
  if (fails(name)) return *status = asked().code, nullptr;
  Handle made = pass_on<Handle>(name, arguments..., status);
  seen().references += made != nullptr ? 1 : 0;
  return made;
}

cl_int count(const char* name, int change, auto handle) {
  seen().references += change;
  return pass_on<cl_int>(name, handle);
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming, *-inconsistent-declaration-parameter-name, *-array-to-pointer-decay)

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* found) {
  constexpr cl_int platform_not_found = -1001;
  return asked().no_platforms ? platform_not_found : call(__func__, room, platforms, found);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, std::size_t room, void* value, std::size_t* size) {
  const cl_int status = call(__func__, device, name, room, value, size);
  if (value != nullptr && asked().facts.contains(name)) std::memcpy(value, &asked().facts[name], room);
  return status;
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                           void (*notify)(const char*, const void*, std::size_t, void*), void* own, cl_int* status) {
  return create<cl_context>(__func__, status, properties, count, devices, notify, own);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int* status) {
  return create<cl_command_queue>(__func__, status, context, device, properties);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, std::size_t bytes, void* host, cl_int* status) {
  return create<cl_mem>(__func__, status, context, flags, bytes, host);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint /*one*/, const char** texts, const std::size_t* sizes,
                                     cl_int* status) {
  const std::string whole = std::string{*texts, *sizes} + asked().appended_source;
  const std::array text{whole.c_str()};
  return create<cl_program>(__func__, status, context, cl_uint{1}, text.data(), nullptr);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const std::size_t* sizes, const unsigned char** binaries, cl_int* each,
                                     cl_int* status) {
  return create<cl_program>(__func__, status, context, count, devices, sizes, binaries, each);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  return create<cl_kernel>(__func__, status, program, name);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint number, std::size_t bytes, const void* value) {
  return call(__func__, kernel, number, bytes, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const std::size_t* offset,
                              const std::size_t* all, const std::size_t* block, cl_uint waits, const cl_event* events,
                              cl_event* done) {
  cl_ulong shared = 0;
  clGetKernelWorkGroupInfo(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared, &shared, nullptr);
  seen().most_shared_bytes = std::max(seen().most_shared_bytes, shared);
  seen().most_threads = std::max(seen().most_threads, *block);
  return call(__func__, queue, kernel, rank, offset, all, block, waits, events, done);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool blocks, std::size_t offset, std::size_t bytes,
                            const void* from, cl_uint waits, const cl_event* events, cl_event* done) {
  return call(__func__, queue, to, blocks, offset, bytes, from, waits, events, done);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocks, std::size_t offset, std::size_t bytes,
                           void* to, cl_uint waits, const cl_event* events, cl_event* done) {
  return call(__func__, queue, from, blocks, offset, bytes, to, waits, events, done);
}

cl_int clRetainContext(cl_context one) { return count(__func__, 1, one); }
cl_int clReleaseContext(cl_context one) { return count(__func__, -1, one); }
cl_int clRetainCommandQueue(cl_command_queue one) { return count(__func__, 1, one); }
cl_int clReleaseCommandQueue(cl_command_queue one) { return count(__func__, -1, one); }
cl_int clRetainMemObject(cl_mem one) { return count(__func__, 1, one); }
cl_int clReleaseMemObject(cl_mem one) { return count(__func__, -1, one); }
cl_int clRetainProgram(cl_program one) { return count(__func__, 1, one); }
cl_int clReleaseProgram(cl_program one) { return count(__func__, -1, one); }
cl_int clRetainKernel(cl_kernel one) { return count(__func__, 1, one); }
cl_int clReleaseKernel(cl_kernel one) { return count(__func__, -1, one); }

/// PoCL and its compiler keep memory until the process ends. The references that we hold are counted here instead.
extern "C" const char* __lsan_default_suppressions() {  // NOLINT(*-reserved-identifier, cert-dcl*)
  return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\n";
}

// NOLINTEND(*-identifier-naming, *-inconsistent-declaration-parameter-name, *-array-to-pointer-decay)
