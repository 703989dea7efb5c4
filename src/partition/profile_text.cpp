#include "partition/profile_text.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <unordered_map>

#include "core/error.h"

namespace weft::partition {
namespace {

using Text = std::string_view;
constexpr size_t kNowhere = Text::npos;
constexpr Text kSpace = " \t\v\f";
constexpr Text kBreaks("\r\n\0", 3);
constexpr Text kHexDigits = "0123456789ABCDEF";
constexpr Text kByteOrderMark = "\xef\xbb\xbf";
// The first bytes of what web/base/text.ts takes for a byte order mark.
constexpr Text kStartsOfMarks = "\xef\xfe\xff";

enum Figure : uint8_t { kForward, kBackward, kActivation, kParameters, kFigures };
constexpr Text kFigureNames[] = {"forward_compute_time", "backward_compute_time", "activation_size", "parameter_size"};

Text trim(Text text) {
  const size_t first = text.find_first_not_of(kSpace);
  return first == kNowhere ? Text() : text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

// Removes and returns what comes before the next `separator`.
Text take(Text& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  const Text piece = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return trim(piece);
}

// Where "--" stands as a word.
std::vector<size_t> separators(Text line) {
  std::vector<size_t> found;
  for (size_t at = line.find("--"); at != kNowhere; at = line.find("--", at + 1)) {
    if ((at == 0 || kSpace.contains(line[at - 1])) && (at + 2 == line.size() || kSpace.contains(line[at + 2])))
      found.push_back(at);
  }
  return found;
}

std::string excerpt(Text text) {
  constexpr size_t kMostShown = 60;
  return format("\"{}{}\"", text.substr(0, kMostShown), text.size() > kMostShown ? "..." : "");
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <class... Args>
[[noreturn]] void refuse(const char* pattern, const Args&... args) {
  fail(ErrorCode::kInvalidInput, pattern, args...);
}

double read_number(Text name, Text text) {
  const std::string terminated(text);
  char* end = nullptr;
  const double value = std::strtod(terminated.c_str(), &end);
  // strtod alone would also take "nan" and hexadecimal.
  if (text.empty() || *end != 0 || text.find_first_not_of("0123456789.eE+-") != kNowhere)
    refuse("{} is {}: expected a number", name, excerpt(text));
  if (value < 0) refuse("{} is {}: it cannot be negative", name, excerpt(text));
  if (value > kLargestFigure) refuse("{} is {}: expected at most {}", name, excerpt(text), kLargestFigure);
  return std::abs(value);
}

void read_outputs(Text text, CostNode& node) {
  const Text name = kFigureNames[kActivation];
  node.lists_outputs = text.starts_with('[');
  if (!node.lists_outputs) return node.output_bytes.push_back(read_number(name, text));
  if (!text.ends_with(']')) refuse("{} is {}: expected a list such as [1.0; 2.0]", name, excerpt(text));
  for (Text rest = trim(text.substr(1, text.size() - 2)); !rest.empty();)
    node.output_bytes.push_back(read_number(name, take(rest, ';')));
}

void read_figures(Text text, CostNode& node) {
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at] != ',' || !is_digit(text[at - 1]) || !is_digit(text[at + 1])) continue;
    const size_t start = text.find_last_of(" \t", at) + 1;
    refuse("{} has a decimal comma: write a point, and no commas between digits",
           excerpt(text.substr(start, text.find_first_of(", \t", at + 1) - start)));
  }
  bool seen[kFigures] = {};
  while (!text.empty()) {
    Text value = take(text, ',');
    const Text name = take(value, '=');
    value = trim(value);
    const auto figure = std::find(kFigureNames, kFigureNames + kFigures, name) - kFigureNames;
    if (figure == kFigures) {
      refuse("{} is not a figure: expected {}, {}, {} and {}", excerpt(name), kFigureNames[kForward],
             kFigureNames[kBackward], kFigureNames[kActivation], kFigureNames[kParameters]);
    }
    if (std::exchange(seen[figure], true)) refuse("{} is given twice", name);
    double* const fields[] = {&node.forward_ms, &node.backward_ms, nullptr, &node.parameter_bytes};
    if (figure == kActivation) {
      read_outputs(value, node);
    } else {
      *fields[figure] = read_number(name, value);
    }
  }
  for (int figure = 0; figure < kFigures; ++figure) {
    if (!seen[figure]) refuse("{} is missing", kFigureNames[figure]);
  }
}

// An id that a line cannot hold as it is stands in double quotes, with "%" and two hexadecimal digits for some bytes.
std::string write_id(Text id) {
  const bool is_plain = !id.empty() && id == trim(id) && id.find_first_of(kBreaks) == kNowhere &&
                        separators(id).empty() && !id.contains("compute_time=") && !id.starts_with('"') &&
                        !kStartsOfMarks.contains(id[0]);
  if (is_plain) return std::string(id);
  std::string text = "\"";
  for (const char c : id) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte > ' ' && c != '%' && c != '=') {
      text += c;
    } else {
      text += {'%', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    }
  }
  return text + '"';
}

std::string read_id(Text field) {
  Text text = trim(field);
  if (text.size() < 2 || !text.starts_with('"') || !text.ends_with('"')) return std::string(text);
  text = text.substr(1, text.size() - 2);
  std::string id;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto digit = [&](size_t offset) {
      return at + offset < text.size() ? kHexDigits.find(text[at + offset]) : kNowhere;
    };
    const bool is_escape = text[at] == '%' && digit(1) != kNowhere && digit(2) != kNowhere;
    id += is_escape ? static_cast<char>(16 * digit(1) + digit(2)) : text[at];
    if (is_escape) at += 2;
  }
  return id;
}

// The description may hold separators of its own, so the fields after it are found from the end.
CostNode read_node(Text line, std::vector<size_t> marks) {
  CostNode node;
  Text last = line.substr(marks.back() + 2);
  if (take(last, '=') == "stage_id") {
    const double stage = read_number("stage_id", trim(last));
    if (stage != std::floor(stage) || stage > INT32_MAX) refuse("stage_id is {}: expected a whole number", stage);
    node.stage = static_cast<uint32_t>(stage);
    line = line.substr(0, marks.back());
    marks.pop_back();
  }
  if (marks.size() < 2 || marks[0] == 0) refuse("expected a node as ID -- DESCRIPTION -- FIGURES");
  node.id = read_id(line.substr(0, marks[0]));
  node.description = trim(line.substr(marks[0] + 2, marks.back() - marks[0] - 2));
  read_figures(trim(line.substr(marks.back() + 2)), node);
  return node;
}

class Reader {
 public:
  CostGraph read(Text text) {
    try {
      for (line_ = 1; !text.empty(); ++line_) {
        const size_t end = std::min(text.find_first_of("\r\n"), text.size());
        read_line(text.substr(0, end));
        text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
      }
      for (const NamedEdge& edge : edges_) {
        line_ = edge.line;
        graph_.edges.push_back({find(edge.from), find(edge.to)});
      }
    } catch (Error& error) {
      error.message = format("line {}: {}", line_, error.message);
      throw;
    }
    if (graph_.nodes.empty()) refuse("the profile has no nodes");
    return std::move(graph_);
  }

 private:
  struct NamedEdge {
    Text from;
    Text to;
    size_t line;
  };
  struct Definition {
    uint32_t node;
    size_t line;
  };

  void read_line(Text line) {
    // Files that were joined have a mark at the start of each.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    line = trim(line);
    if (line.empty()) return;
    if (line.contains('\0')) refuse("it has a zero byte: expected text, in UTF-8 or UTF-16");
    const std::vector<size_t> marks = separators(line);
    if (marks.empty()) refuse("{} is neither a node nor an edge: expected fields separated by \" -- \"", excerpt(line));
    if (marks.size() == 1 && !line.contains("compute_time=")) {
      edges_.push_back({line.substr(0, marks[0]), line.substr(marks[0] + 2), line_});
      return;
    }
    CostNode node = read_node(line, marks);
    const auto [at, is_new] = ids_.try_emplace(node.id, static_cast<uint32_t>(graph_.nodes.size()), line_);
    if (!is_new) refuse("node {} is already defined on line {}", excerpt(node.id), at->second.line);
    graph_.nodes.push_back(std::move(node));
  }

  uint32_t find(Text field) const {
    const std::string id = read_id(field);
    const auto found = ids_.find(id);
    if (found == ids_.end()) refuse("the edge names an unknown node, {}", excerpt(id));
    return found->second.node;
  }

  CostGraph graph_;
  std::vector<NamedEdge> edges_;
  std::unordered_map<std::string, Definition> ids_;
  size_t line_ = 0;
};

// With three decimals, as PipeDream writes them, unless that would lose something.
std::string write_number(double value) {
  char text[40];
  std::snprintf(text, sizeof text, "%.3f", value);
  for (int digits = 15; digits <= 17 && std::strtod(text, nullptr) != value; ++digits)
    std::snprintf(text, sizeof text, "%.*g", digits, value);
  return text;
}

std::string write_node(const CostNode& node) {
  std::string description = node.description;
  std::replace_if(description.begin(), description.end(), [](char c) { return kBreaks.contains(c); }, ' ');
  std::string outputs;
  for (const double bytes : node.output_bytes) outputs += (outputs.empty() ? "" : "; ") + write_number(bytes);
  const std::string figures[] = {write_number(node.forward_ms), write_number(node.backward_ms),
                                 node.lists_outputs ? "[" + outputs + "]" : outputs,
                                 write_number(node.parameter_bytes)};
  std::string line = format("{} -- {} --", write_id(node.id), trim(description));
  for (int figure = 0; figure < kFigures; ++figure)
    line += format("{} {}={}", figure > 0 ? "," : "", kFigureNames[figure], figures[figure]);
  return node.stage ? format("{} -- stage_id={}\n", line, *node.stage) : line + '\n';
}

}  // namespace

CostGraph parse_profile(std::string_view text) { return Reader().read(text); }

std::string write_profile(const CostGraph& graph) {
  std::string text;
  for (const CostNode& node : graph.nodes) text += write_node(node);
  for (const Edge& edge : graph.edges)
    text += format("\t{} -- {}\n", write_id(graph.nodes[edge.from].id), write_id(graph.nodes[edge.to].id));
  return text;
}

}  // namespace weft::partition
