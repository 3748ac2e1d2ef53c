#include "files/read/open.h"

#include "files/read/dates.h"
#include "files/read/file_set_source.h"
#include "files/read/sql_source.h"

namespace caravan::files {

std::unique_ptr<Source> OpenSource(const FileSet& files, const ReadOptions& options, Job& job) {
  if (!options.csv.date_format.empty()) CheckDateFormat(options.csv.date_format);
  const Selection& selection = options.selection;
  if (!selection.query.empty()) {
    ReadOptions for_query = options;
    // These describe the result, not the files.
    for_query.target.reset();
    for_query.selection = {};
    return Query(std::make_unique<FileSetSource>(files, std::move(for_query), job), selection, job);
  }
  auto source = std::make_unique<FileSetSource>(files, options, job);
  if (!selection.where.empty()) return Filter(std::move(source), selection, job);
  source->Narrow(selection.columns);
  return source;
}

}  // namespace caravan::files
