#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <quiver/backends/kernel_cache.hpp>

#include "support/files.hpp"

namespace {

namespace fs = std::filesystem;
using quiver::detail::cache_key, quiver::detail::kernel_cache;

constexpr cache_key key{"source", "options", "device", "driver"};

fs::path only_entry(const fs::path& folder) {
  const std::vector<fs::path> all{fs::directory_iterator{folder}, {}};
  REQUIRE(all.size() == 1);
  return all[0];
}

TEST_CASE("an entry is found by its whole key, and by no other") {
  const support::scratch_folder scratch;
  const std::string binary{"a\0b", 3};
  const kernel_cache cache{scratch / "not/there/yet"};
  CHECK(!cache.find(key));
  cache.keep(key, "older");
  cache.keep(key, binary);
  CHECK(kernel_cache{scratch / "not/there/yet"}.find(key) == binary);
  for (const auto part : {&cache_key::source, &cache_key::options, &cache_key::device, &cache_key::driver}) {
    cache_key other = key;
    other.*part = "other";
    CHECK(!cache.find(other));
  }
  CHECK(!cache.find({"source", "options", "dev", "icedriver"}));
}

TEST_CASE("an entry that is cut short, damaged or another key's is not found, and can be replaced") {
  const support::scratch_folder scratch;
  const kernel_cache cache{scratch / "cache"};
  cache.keep(key, "the compiled kernels");
  const fs::path path = only_entry(scratch / "cache");
  const std::string whole = support::contents_of(path);
  kernel_cache{scratch / "foreign"}.keep({"sourcf", "options", "device", "driver"}, "the compiled kernels");

  std::vector<std::string> bad{support::contents_of(only_entry(scratch / "foreign")), whole + '\0'};
  for (std::size_t size = 0; size < whole.size(); ++size) bad.push_back(whole.substr(0, size));
  std::mt19937 random{1};  // NOLINT(cert-msc*)
  while (bad.size() < 400) bad.push_back(support::corrupted(random, whole));
  for (const std::string& contents : bad) {
    support::write_file(path, contents);
    CHECK(cache.find(key).has_value() == (contents == whole));
  }
  cache.keep(key, "anew");
  CHECK(cache.find(key) == "anew");
}

TEST_CASE("a folder that cannot be written, or none, keeps nothing") {
  const support::scratch_folder scratch;
  support::write_file(scratch / "file", "mine");
  for (const fs::path& folder : {scratch / "file", scratch / "file/below", fs::path{}}) {
    const kernel_cache cache{folder};
    cache.keep(key, "binary");
    CHECK(!cache.find(key));
  }
  CHECK(support::contents_of(scratch / "file") == "mine");
  CHECK(scratch.entries() == 1);
}

TEST_CASE("the folder is by default the user's") {
  const support::scratch_folder scratch;
  const auto keep_with = [&](const fs::path& xdg) {
    if (::fork() == 0) {
      // NOLINTBEGIN(concurrency-mt-unsafe): a child has one thread
      ::setenv("HOME", (scratch / "home").c_str(), 1);
      ::setenv("XDG_CACHE_HOME", xdg.c_str(), 1);
      // NOLINTEND(concurrency-mt-unsafe)
      kernel_cache{std::nullopt}.keep(key, xdg.native());
      std::_Exit(0);
    }
    ::wait(nullptr);
  };
  keep_with(scratch / "xdg");
  keep_with("relative");
  CHECK(kernel_cache{scratch / "xdg/quiver"}.find(key) == (scratch / "xdg").native());
  CHECK(kernel_cache{scratch / "home/.cache/quiver"}.find(key) == "relative");
}

TEST_CASE("processes that replace an entry at once always find a whole one") {
  const support::scratch_folder scratch;
  const kernel_cache cache{scratch / "cache"};
  const auto binary_of = [](char letter) {
    return std::string(std::size_t{1000} * static_cast<std::size_t>(letter), letter);
  };
  for (const char letter : {'a', 'b', 'c'}) {
    if (::fork() != 0) continue;
    for (int turn = 0; turn < 20; ++turn) {
      cache.keep(key, binary_of(letter));
      const std::optional<std::string> found = cache.find(key);
      if (!found || *found != binary_of(found->front())) std::_Exit(1);
    }
    std::_Exit(0);
  }
  for (int status = 0; ::wait(&status) > 0;) CHECK(status == 0);
  CHECK(only_entry(scratch / "cache").extension() == ".quiver-kernels");
}

TEST_CASE("beyond the limit, the entries that were used longest ago go, and nothing else") {
  const support::scratch_folder scratch;
  const kernel_cache cache{scratch / "cache", 2500};
  const auto key_of = [](const char* source) { return cache_key{source, "", "", ""}; };
  const std::string binary(1000, 'x');
  cache.keep(key_of("used"), binary);
  cache.keep(key_of("idle"), binary);
  support::write_file(scratch / "cache/notes", std::string(5000, 'n'));
  for (const auto& entry : fs::directory_iterator{scratch / "cache"})
    last_write_time(entry, entry.last_write_time() - std::chrono::hours{1});
  CHECK(cache.find(key_of("used")));
  cache.keep(key_of("new"), binary);
  CHECK(!cache.find(key_of("idle")));
  CHECK(cache.find(key_of("used")));
  CHECK(cache.find(key_of("new")));
  CHECK(exists(scratch / "cache/notes"));
}

}  // namespace
