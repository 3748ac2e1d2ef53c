// Arrays as Arrow lists. A list has one dimension and starts at 1; other arrays are misfits.
// The binary form is the number of dimensions, a NULL flag, the element's OID, a length and a lower
// bound for each dimension, and then the elements, each after its size.

#include <arrow/array/array_nested.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "pg/codec_templates.h"
#include "pg/render.h"

namespace caravan::pg {
namespace {

constexpr int kMostDimensions = 6;  // The server's limit.

struct Dimension {
  int32_t length;
  int32_t lower;
};

int32_t TakeInt(Cell& binary) {
  if (binary.size() < 4) ThrowGarbled();
  binary.remove_prefix(4);
  return Load<int32_t>(binary.data() - 4);
}

std::vector<Dimension> TakeDimensions(Cell& binary) {
  const int32_t count = TakeInt(binary);
  if (count < 0 || count > kMostDimensions) ThrowGarbled();
  TakeInt(binary);
  TakeInt(binary);
  std::vector<Dimension> dimensions(count);
  for (auto& [length, lower] : dimensions) {
    length = TakeInt(binary);
    lower = TakeInt(binary);
    if (length < 0 || lower > INT32_MAX - (length - int64_t{1})) ThrowGarbled();
  }
  // An empty array may keep its bounds, as one that was an int2vector does. Its text never has any.
  if (std::ranges::count(dimensions, 0, &Dimension::length) > 0) dimensions.clear();
  return dimensions;
}

void AddBinaryElements(Cell binary, Cells& elements) {
  while (!binary.empty()) {
    const int32_t size = TakeInt(binary);
    if (size > std::ssize(binary)) ThrowGarbled();
    elements.Add(size < 0 ? kNull : binary.substr(0, size));
    binary.remove_prefix(std::max(size, 0));
  }
}

/// Reads `"a \" b"` or `a b`. False if it has no end.
bool TakeTextElement(Cell& text, Cells& elements) {
  const bool quoted = text.starts_with('"');
  size_t end = quoted ? 1 : 0;
  const auto ends = [&](char c) {
    return c == '"' || (!quoted && (c == ',' || c == '}' || c == '{'));
  };
  while (end < text.size() && !ends(text[end])) end += text[end] == '\\' ? 2 : 1;
  if (end >= text.size()) return false;
  const Cell raw = quoted ? text.substr(1, end - 1) : Trim(text.substr(0, end));
  text.remove_prefix(quoted ? end + 1 : end);
  if (!quoted && raw.size() == 4 && ToLower(raw) == "null") {
    elements.Add(kNull);
    return true;
  }
  char* out = elements.Reserve(raw.size());
  for (size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] == '\\') ++i;
    if (i == raw.size()) return false;
    *out++ = raw[i];
  }
  elements.Commit(out);
  return quoted || !raw.empty();
}

/// Reads `{…}` and adds the elements at every depth. The server checks that it is rectangular.
Verdict TakeBraces(Cell& text, int depth, Cells& elements) {
  const auto take = [&](char c) {
    text = Trim(text);
    if (!text.starts_with(c)) return false;
    text = Trim(text.substr(1));
    return true;
  };
  if (depth > kMostDimensions || !take('{')) return Verdict::kMalformed;
  Verdict verdict = Verdict::kOk;
  if (take('}')) return verdict;
  do {
    if (text.starts_with('{')) {
      if (TakeBraces(text, depth + 1, elements) == Verdict::kMalformed) return Verdict::kMalformed;
      verdict = Verdict::kMisfit;
    } else if (!TakeTextElement(text, elements)) {
      return Verdict::kMalformed;
    }
  } while (take(','));
  return take('}') ? verdict : Verdict::kMalformed;
}

Verdict AddTextElements(Cell text, Cells& elements) {
  text = Trim(text);
  const size_t bounds_end = text.starts_with('[') ? text.find("]=") : Cell::npos;
  if (bounds_end != Cell::npos) text.remove_prefix(bounds_end + 2);
  const Verdict verdict = TakeBraces(text, 1, elements);
  if (verdict == Verdict::kMalformed || !text.empty()) return Verdict::kMalformed;
  return bounds_end != Cell::npos ? Verdict::kMisfit : verdict;
}

void AppendNested(std::span<const Dimension> dimensions, std::span<const Cell>& elements,
                  std::string& out) {
  if (dimensions.empty()) {
    if (elements.empty()) ThrowGarbled();
    AppendArrayElement(elements.front(), out);
    elements = elements.subspan(1);
    return;
  }
  for (int32_t i = 0; i < dimensions.front().length; ++i) {
    out += i == 0 ? '{' : ',';
    AppendNested(dimensions.subspan(1), elements, out);
  }
  out += '}';
}

class Array final : public Codec {
 public:
  Array(CodecPtr element, uint32_t element_oid)
      : element_(std::move(element)),
        element_oid_(element_oid),
        type_(arrow::list(element_->arrow_type())) {}

  [[nodiscard]] std::shared_ptr<arrow::DataType> arrow_type() const override { return type_; }

  [[nodiscard]] bool Holds(const arrow::Array& array) const override {
    return element_->Holds(*ElementsOf(array));
  }

  [[nodiscard]] Decoded FromText(std::span<const Cell> cells) const override {
    return Read(cells, AddTextElements, &Codec::FromText);
  }

  [[nodiscard]] Decoded FromBinary(std::span<const Cell> cells) const override {
    const auto split = [](Cell binary, Cells& elements) {
      const auto dimensions = TakeDimensions(binary);
      AddBinaryElements(binary, elements);
      const bool plain = dimensions.empty() || (dimensions.size() == 1 && dimensions[0].lower == 1);
      return plain ? Verdict::kOk : Verdict::kMisfit;
    };
    return Read(cells, split, &Codec::FromBinary);
  }

  [[nodiscard]] std::string MisfitToText(Cell binary) const override {
    const auto dimensions = TakeDimensions(binary);
    Cells elements;
    AddBinaryElements(binary, elements);
    const auto values = element_->FromBinaryOrAsText(elements.span());
    elements.Clear();
    ToText(*values, elements);

    std::string text;
    if (std::ranges::any_of(dimensions, [](Dimension each) { return each.lower != 1; })) {
      for (const auto [length, lower] : dimensions) {
        text += fmt::format("[{}:{}]", lower, lower + (length - 1));
      }
      text += '=';
    }
    std::span<const Cell> rest = elements.span();
    AppendNested(dimensions, rest, text);
    return text;
  }

  void ToBinary(const arrow::Array& array, Cells& cells) const override {
    const auto& lists = static_cast<const arrow::ListArray&>(array);
    const auto values = ElementsOf(array);
    Cells elements;
    element_->ToBinary(*values, elements);
    for (int64_t row = 0; row < lists.length(); ++row) {
      const size_t first = lists.value_offset(row) - lists.value_offset(0);
      lists.IsNull(row) ? cells.Add(kNull)
                        : AddBinary(elements.span().subspan(first, lists.value_length(row)), cells);
    }
  }

 private:
  static std::shared_ptr<arrow::Array> ElementsOf(const arrow::Array& array) {
    const auto& lists = static_cast<const arrow::ListArray&>(array);
    if (lists.length() == 0) return lists.values()->Slice(0, 0);
    const int32_t first = lists.value_offset(0);
    return lists.values()->Slice(first, lists.value_offset(lists.length()) - first);
  }

  void AddBinary(std::span<const Cell> elements, Cells& cells) const {
    size_t size = 20;
    for (const Cell element : elements) size += 4 + element.size();
    char* out = Store<int32_t>(elements.empty() ? 0 : 1, cells.Reserve(size));
    out = Store(element_oid_, Store<int32_t>(std::ranges::any_of(elements, IsNull) ? 1 : 0, out));
    if (!elements.empty()) {
      out = Store<int32_t>(1, Store(static_cast<int32_t>(elements.size()), out));
    }
    for (const Cell element : elements) out = StoreField(element, out);
    cells.Commit(out);
  }

  /// Splits each cell into elements, and reads those of the whole column in one go.
  [[nodiscard]] Decoded Read(std::span<const Cell> cells, Verdict (*split)(Cell, Cells&),
                             Decoded (Codec::*read)(std::span<const Cell>) const) const {
    ArrayMaker maker(type_, cells.size());
    const std::span offsets(maker.AddBuffer<int32_t>(cells.size() + 1), cells.size() + 1);
    std::vector verdicts(cells.size(), Verdict::kOk);
    Cells elements;
    offsets[0] = 0;
    for (size_t row = 0; row < cells.size(); ++row) {
      if (!IsNull(cells[row])) verdicts[row] = split(cells[row], elements);
      offsets[row + 1] = static_cast<int32_t>(elements.size());
    }
    const Decoded values = (*element_.*read)(elements.span());
    for (const auto& fault : values.faults) {
      Verdict& verdict =
          verdicts[std::ranges::upper_bound(offsets, fault.row) - offsets.begin() - 1];
      if (verdict == Verdict::kOk || verdict == Verdict::kMisfit) verdict = fault.verdict;
    }

    Decoded decoded;
    for (int64_t row = 0; row < std::ssize(cells); ++row) {
      if (verdicts[row] != Verdict::kOk) decoded.faults.push_back({row, verdicts[row]});
      if (verdicts[row] != Verdict::kOk || IsNull(cells[row])) maker.SetNull(row);
    }
    maker.AddChild(*values.array);
    decoded.array = maker.Finish();
    return decoded;
  }

  CodecPtr element_;
  uint32_t element_oid_;
  std::shared_ptr<arrow::DataType> type_;
};

/// The server would round or cut an element without a word.
class ArrayAsText final : public TextualCodec {
 public:
  explicit ArrayAsText(CodecPtr element) : element_(std::move(element)) {}
  [[nodiscard]] bool has_binary() const override { return false; }

 private:
  [[nodiscard]] Verdict Judge(Cell text) const override {
    Cells elements;
    if (AddTextElements(text, elements) == Verdict::kMalformed) return Verdict::kMalformed;
    const Decoded decoded = element_->FromText(elements.span());
    return decoded.faults.empty() ? Verdict::kOk : decoded.faults.front().verdict;
  }

  CodecPtr element_;
};

}  // namespace

CodecPtr TextArrayCodec(CodecPtr element) {
  return std::make_shared<ArrayAsText>(std::move(element));
}

CodecPtr ArrayCodec(CodecPtr element, uint32_t element_oid) {
  return std::make_shared<Array>(std::move(element), element_oid);
}

}  // namespace caravan::pg
