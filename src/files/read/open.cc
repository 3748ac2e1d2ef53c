#include "files/read/open.h"

#include "files/read/dates.h"
#include "files/read/file_set_source.h"
#include "files/read/sql_source.h"

namespace caravan::files {

std::unique_ptr<Source> OpenSource(const FileSet& files, const ReadOptions& options, Job& job) {
  if (!options.csv.date_format.empty()) CheckDateFormat(options.csv.date_format);
  ReadOptions for_files = options;
  if (!options.selection.query.empty()) {
    // These describe the result, not the files.
    for_files.target.reset();
    for_files.selection = {};
  }
  return Apply(options.selection, std::make_unique<FileSetSource>(files, std::move(for_files), job),
               job);
}

std::unique_ptr<Source> Select(std::unique_ptr<Source> source, const Selection& selection,
                               Job& job) {
  if (selection.columns.empty() && selection.where.empty() && selection.query.empty())
    return source;
  return Apply(selection, MakeNarrowable(std::move(source)), job);
}

}  // namespace caravan::files
