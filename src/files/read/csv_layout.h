#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "files/read/csv_tokenizer.h"
#include "files/read/file_reader.h"
#include "files/read/text_stream.h"

namespace caravan::files {

/// How a CSV or TSV file is laid out.
struct CsvLayout {
  Dialect dialect;
  std::vector<std::string> names;  // None if the file is empty.
  /// A record may have up to this many fields, if those past the names are empty.
  size_t width = 0;
  /// The delimiter is neither the format's own nor the user's.
  bool delimiter_is_sniffed = false;
  /// It has a byte-order mark, CRLF or a title, none of which a database export has.
  bool from_spreadsheet = false;
  /// Its writer does not quote everything, so "" is meant as text.
  bool quotes_sparingly = false;
};

/// Finds the dialect and the header, and leaves `stream` at the first row.
CsvLayout ReadLayout(TextStream& stream, const InputFile& file, Reading& reading);

}  // namespace caravan::files
