#include "core/error.h"

#include <cstdio>

namespace weft {

std::string_view error_code_name(ErrorCode code) {
  static constexpr const char* kNames[] = {
      "invalid-model", "unsupported", "invalid-input", "operator-failed", "limit",
      "out-of-memory", "io",          "disposed",      "engine-failed",   "aborted"};
  return kNames[static_cast<size_t>(code)];
}

void FormatArg::append_integer(std::string& out, const FormatArg& arg) { out += std::to_string(arg.integer_); }

void FormatArg::append_real(std::string& out, const FormatArg& arg) {
  char text[32];
  std::snprintf(text, sizeof text, "%g", arg.real_);
  out += text;
}

void FormatArg::append_c_string(std::string& out, const FormatArg& arg) {
  out += static_cast<const char*>(arg.object_);
}

void FormatArg::append_list(std::string& out, std::span<const int64_t> list) {
  constexpr size_t kMostShown = 32;
  out += '[';
  for (size_t i = 0; i < list.size() && i <= kMostShown; ++i) {
    if (i > 0) out += ", ";
    out += i < kMostShown ? std::to_string(list[i]) : "...";
  }
  out += ']';
}

std::string format_args(const char* pattern, std::initializer_list<FormatArg> args) {
  std::string out;
  const FormatArg* next = args.begin();
  for (const char* p = pattern; *p != 0; ++p) {
    if (p[0] == '{' && p[1] == '}' && next != args.end()) {
      (next++)->append(out);
      ++p;
    } else {
      out += *p;
    }
  }
  return out;
}

void fail_args(ErrorCode code, const char* pattern, std::initializer_list<FormatArg> args) {
  // Through a pointer, which no compiler can follow. WebKit's would inline all of this into every check.
  static const volatile auto kThrowError =
      +[](ErrorCode code, const char* pattern, std::initializer_list<FormatArg> args) {
        throw Error(code, format_args(pattern, args));
      };
  kThrowError(code, pattern, args);
  std::unreachable();
}

}  // namespace weft
