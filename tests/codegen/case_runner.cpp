// BATCH FOLDER NUMBER: runs one of a batch's cases.

#include "case_runner.hpp"

#include <cstddef>
#include <exception>
#include <fstream>
#include <span>
#include <stdexcept>
#include <string>

#include <fmt/format.h>

#include <quiver/safetensors.hpp>

quiver::weights weights_in(const std::string& folder) {
  return quiver::load_safetensors(folder + "/net.safetensors").value();
}

void read_input(const std::string& folder, int number, std::span<std::byte> into) {
  std::ifstream file{fmt::format("{}/input_{}", folder, number), std::ios::binary};
  if (!file.read(reinterpret_cast<char*>(into.data()), std::ssize(into)) || file.peek() != EOF)
    throw std::runtime_error{fmt::format("input {} does not have {} bytes", number, into.size())};
}

void write_output(const std::string& folder, int number, std::span<const std::byte> from) {
  std::ofstream{fmt::format("{}/output_{}", folder, number), std::ios::binary}.write(
      reinterpret_cast<const char*>(from.data()), std::ssize(from));
}

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  run_case(argv[1], std::stoi(argv[2]));
} catch (const std::exception& failure) {
  fmt::print(stderr, "{}\n", failure.what());
  return 1;
}
