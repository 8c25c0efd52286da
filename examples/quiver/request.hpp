#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <quiver/core/placement.hpp>

/// What the command line asks for.
struct request {
  std::filesystem::path model;
  std::map<std::string, std::filesystem::path> inputs;
  std::map<std::string, std::vector<std::int64_t>> shapes;
  std::map<std::string, std::string> bound;
  std::map<std::string, std::string> states;
  std::filesystem::path output_dir;
  std::filesystem::path output;
  std::string space;
  std::vector<std::string> folders;
  std::string stage;
  quiver::placement place{quiver::device::cpu, quiver::precision::fp32};
  int device_number = 0;
  std::filesystem::path plan;
  std::filesystem::path calibration;
  std::string delegate;
  double seconds = 1;
  int threads = 1;
  bool op_by_op = false;
  bool no_parallel_fusion = false;
  bool embed = false;
  bool json = false;
  bool dot = false;
  bool mermaid = false;
};

/// The names that `--stage` takes: the graph as it was loaded, and then the stages of scheduling in order.
inline std::vector<std::string> stage_names() {
  return {"loaded", "verified", "inferred",  "placement", "optimised",
          "fusion", "kernels",  "subgraphs", "arrows",    "memory"};
}

// The commands. Each throws if it fails.

void run(const request& asked);
void benchmark(const request& asked);
void check(const request& asked);
void inspect(const request& asked);
void list_devices(const request& asked);
void calibrate(const request& asked);
void generate(const request& asked);
