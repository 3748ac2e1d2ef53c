#include "pg/codec.h"

#include <arrow/type.h>

#include "core/error.h"
#include "pg/codec_templates.h"
#include "pg/render.h"

namespace caravan::pg {

void ThrowGarbled() { throw Error("the server sent COPY data that does not fit its columns"); }

std::shared_ptr<arrow::Array> Codec::FromBinaryOrAsText(std::span<const Cell> cells) const {
  const Decoded decoded = FromBinary(cells);
  if (decoded.faults.empty()) return decoded.array;
  Cells text;
  ToText(*decoded.array, text);
  Cells misfits;
  for (const auto& fault : decoded.faults) {
    misfits.AddCopy(MisfitToText(cells[fault.row]));
    text.Set(fault.row, misfits.span().back());
  }
  return TextArray(text.span());
}

std::shared_ptr<arrow::DataType> TextualCodec::arrow_type() const { return arrow::utf8(); }

Decoded TextualCodec::FromText(std::span<const Cell> cells) const {
  Decoded decoded;
  for (int64_t row = 0; row < std::ssize(cells); ++row) {
    const Verdict verdict = IsNull(cells[row]) ? Verdict::kOk : Judge(cells[row]);
    if (verdict != Verdict::kOk) decoded.faults.push_back({row, verdict});
  }
  std::vector<Cell> valid;
  if (!decoded.faults.empty()) {
    valid.assign(cells.begin(), cells.end());
    for (const auto& fault : decoded.faults) valid[fault.row] = kNull;
    cells = valid;
  }
  decoded.array = TextArray(cells);
  return decoded;
}

bool TextualCodec::Holds(const arrow::Array& array) const {
  const auto& text = static_cast<const arrow::StringArray&>(array);
  for (int64_t row = 0; row < text.length(); ++row) {
    if (text.IsValid(row) && Judge(text.GetView(row)) != Verdict::kOk) return false;
  }
  return true;
}

Decoded TextualCodec::FromBinary(std::span<const Cell> cells) const { return {TextArray(cells)}; }

void TextualCodec::ToBinary(const arrow::Array& array, Cells& cells) const {
  AddViews(array, cells);
}

Decoded TranscodingCodec::FromBinary(std::span<const Cell> cells) const {
  Cells text;
  for (const Cell cell : cells) IsNull(cell) ? text.Add(kNull) : AddText(cell, text);
  return {TextArray(text.span())};
}

void TranscodingCodec::ToBinary(const arrow::Array& array, Cells& cells) const {
  const auto& text = static_cast<const arrow::StringArray&>(array);
  for (int64_t row = 0; row < text.length(); ++row) {
    text.IsNull(row) ? cells.Add(kNull) : AddBinary(text.GetView(row), cells);
  }
}

}  // namespace caravan::pg
