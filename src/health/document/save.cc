#include "health/document/save.h"

#include <arrow/buffer.h>

#include "storage/storage.h"

namespace caravan::document {

void Save(const std::string& page, const std::string& path) {
  const auto staging = storage::Inspect(path).shape == storage::Shape::kStream
                           ? storage::PassThrough(path, {})
                           : storage::StageFile(path, storage::IfExists::kReplace);
  const auto output = staging->Create("");
  output->Write({std::make_shared<arrow::Buffer>(page)});
  output->Close();
  staging->Publish();
}

}  // namespace caravan::document
