#include <string>
#include <string_view>
#include <utility>

#include <doctest/doctest.h>

#include <quiver/execution_plan.hpp>

#include "support/containing.hpp"

namespace {

namespace qv = quiver;
using support::containing;

constexpr std::string_view sample =
    "{\"version\": 1,\r\n \"nodes\": [\r\n"
    R"({"pattern": "/Enc/*", "device": "CUDA", "precision": "Bf16"}, {"name": "a*b", "device": "Auto"}]})"
    "\r\n";

void check_sample(const qv::result<qv::runtime::execution_plan>& read) {
  const auto& rules = read.value().rules;
  REQUIRE(rules.size() == 2);
  CHECK((rules[0].name == "/Enc/*" && rules[0].is_pattern));
  CHECK(rules[0].place == qv::placement{qv::device::cuda, qv::precision::bf16});
  CHECK((rules[1].name == "a*b" && !rules[1].is_pattern));
  CHECK(rules[1].place == qv::placement{qv::device::automatic});
}

TEST_CASE("an execution plan may have a byte-order mark, CRLF and any letter case") {
  check_sample(qv::parse_execution_plan(sample));
  check_sample(qv::parse_execution_plan("\xef\xbb\xbf" + std::string{sample}));
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char letter : sample) little.append({letter, '\0'}), big.append({'\0', letter});
  check_sample(qv::parse_execution_plan(little));
  check_sample(qv::parse_execution_plan(big));
}

TEST_CASE("a wrong execution plan's error names the cause") {
  const auto with = [](const std::string& rule) { return R"({"version": 1, "nodes": [)" + rule + "]}"; };
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {"", "it is not JSON"},
           {"{\n\"version\": 1,}", "it is not JSON: parse error at line 2"},
           {std::string{"{}\0x", 4}, "it holds a zero"},
           {std::string(100'000, '['), "it nests too deeply"},
           {"[]", "wanted an object, and got array"},
           {R"({"nodes": []})", R"(it has no "version")"},
           {R"({"version": 2, "other": 0})", "its version is 2, and this library reads the number 1"},
           {R"({"version": "1", "nodes": []})", R"(its version is "1")"},
           {R"({"version": 1, "node": []})", R"(the key "node" is unknown; there are version, nodes)"},
           {R"({"version": 1, "nodes": {}})", R"(it needs "nodes", an array)"},
           {with("3"), "nodes[0]: wanted an object, and got number"},
           {with(R"({"name": "a", "Device": "cpu"})"), R"(nodes[0]: the key "Device" is unknown)"},
           {with(R"({"name": "a", "device": "cpu", "device": "cuda"})"), R"(the key "device" occurs twice)"},
           {with(R"({"device": "cpu"})"), "it needs either a name or a pattern"},
           {with(R"({"name": "a", "pattern": "a", "device": "cpu"})"), "it needs either a name or a pattern"},
           {with(R"({"name": 1, "device": "cpu"})"), "wanted a string to match, and got number"},
           {with(R"({"name": "a"})"), "it needs a device or a precision"},
           {with(R"({"name": "a", "device": "gpu"})"),
            R"(the device is "gpu", and must be one of cpu, opencl, cuda, auto)"},
           {with(R"({"name": "a", "precision": 16})"),
            "the precision is number, and must be one of fp32, fp16, bf16"}}) {
    const auto read = qv::parse_execution_plan(text);
    REQUIRE_FALSE(read);
    CHECK(read.error().code() == qv::errc::invalid_file);
    CHECK(read.error().message() == containing(cause));
  }
}

}  // namespace
