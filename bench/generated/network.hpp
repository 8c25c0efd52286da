#pragma once

#include <functional>
#include <span>
#include <string>

/// Runs a generated graph on the elements of each input, and gives those of its output.
using network = std::function<std::span<const float>(std::span<const void* const>)>;

network load_network(const std::string& weights);
