#include "files/read/csv_sniffer.h"

#include <arrow/array/array_binary.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include "core/error.h"
#include "files/read/duckdb.h"

namespace caravan::files {
namespace {

/// The sniffer gives up at mixed line endings and at bytes that are not UTF-8. Neither matters
/// for the dialect, and the reader deals with both.
std::string Simplify(std::string_view sample) {
  std::string simple;
  for (size_t i = 0; i < sample.size(); ++i) {
    const char c = sample[i];
    if (sample.substr(i).starts_with("\r\n")) continue;
    const bool is_ascii = c != 0 && static_cast<unsigned char>(c) < 0x80;
    simple += c == '\r' ? '\n' : (is_ascii ? c : 'x');
  }
  return simple;
}

std::optional<Dialect> Ask(DuckDb& duckdb, const std::string& arguments) {
  try {
    duckdb.Run(fmt::format(
        "SELECT Delimiter, Quote, Escape FROM sniff_csv({}, header = true, all_varchar = true, "
        "comment = '', sample_size = 2048, buffer_size = 524288) WHERE len(Columns) > 1",
        arguments));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return std::nullopt;  // That is its way to say that no dialect fits.
  }
  const auto found = duckdb.Next();
  if (!found || found->num_rows() == 0) return std::nullopt;
  const auto character = [&](int column, char otherwise) {
    const auto text = static_cast<const arrow::StringArray&>(*found->column(column)).GetView(0);
    return text.size() == 1 ? text[0] : otherwise;
  };
  const char quote = character(1, '"');
  return Dialect{character(0, ','), quote, character(2, quote)};
}

}  // namespace

std::optional<Dialect> Sniff(std::string_view sample, std::optional<char> delimiter,
                             const std::stop_token& stop) {
  const std::string context = "cannot find the CSV dialect";
  const int descriptor = memfd_create("sample", MFD_CLOEXEC);
  const auto file = Unwrap(arrow::io::FileOutputStream::Open(descriptor), context);
  Check(file->Write(Simplify(sample)), context);

  std::string arguments = fmt::format("'/proc/self/fd/{}'", descriptor);
  if (delimiter) arguments += ", delim = " + DuckDb::Literal({&*delimiter, 1});
  DuckDb duckdb(context, stop);
  // From the neatest reading to the most forgiving: all rows alike, a title, some bad rows.
  for (const char* leeway : {", skip = 0", "", ", null_padding = true, strict_mode = false"}) {
    if (auto dialect = Ask(duckdb, arguments + leeway)) return dialect;
  }
  return std::nullopt;
}

}  // namespace caravan::files
